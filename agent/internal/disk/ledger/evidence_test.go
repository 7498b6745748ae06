package ledger

import (
	"context"
	"errors"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/plimsoll-io/plimsoll/agent/internal/disk/owners"
	"github.com/plimsoll-io/plimsoll/agent/internal/source"
	"github.com/plimsoll-io/plimsoll/agent/internal/source/kube"
	"github.com/plimsoll-io/plimsoll/internal/apiclient"
)

// noVolumes is a cluster with no PersistentVolumes, which refuses to list them until it answers.
type noVolumes struct {
	apiclient.Objects[*corev1.PersistentVolume, *corev1.PersistentVolumeList]
	answers atomic.Bool
	lists   atomic.Int32
}

func (v *noVolumes) List(context.Context, metav1.ListOptions) (*corev1.PersistentVolumeList, error) {
	if v.lists.Add(1); !v.answers.Load() {
		return nil, errors.New("refused")
	}
	return &corev1.PersistentVolumeList{}, nil
}

func TestAVolumeOutlastsFailedListsUntilOneShowsThatItHasGone(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cluster := &noVolumes{}
		i := newInvestigator(Options{Client: &apiclient.Client{PersistentVolumes: cluster}})
		// This is what a failed list leaves. No check is wanted, since the volume keeps its folder from having one.
		i.latest.Store(&owners.Evidence{Volumes: map[string]owners.LocalVolume{"pv": {Path: "/data"}}, VolumesErr: errors.New("refused")})
		in := &input{Facts: source.Facts{Cluster: &kube.View{Node: &corev1.Node{}}}}
		go i.run(t.Context(), func() *input { return in }, func() {})

		for range 120 {
			i.wake.Ring()
			time.Sleep(relistAfter / 60)
		}
		if e, lists := i.latest.Load(), cluster.lists.Load(); len(e.Volumes) != 1 || e.VolumesErr == nil || lists > 3 {
			t.Errorf("after %d refused lists the evidence is %+v", lists, e)
		}
		cluster.answers.Store(true)
		time.Sleep(2 * relistAfter)
		if e := i.latest.Load(); len(e.Volumes) != 0 || e.VolumesErr != nil {
			t.Errorf("the cluster answers again, and the evidence is still %+v", e)
		}
	})
}
