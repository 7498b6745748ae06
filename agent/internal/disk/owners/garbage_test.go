package owners

import (
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/plimsoll-io/plimsoll/agent/internal/source/cri"
)

func TestOnlyWhatNoPodWouldMissIsGarbage(t *testing.T) {
	pods := []*corev1.Pod{
		{ObjectMeta: metav1.ObjectMeta{UID: "pending"}, Spec: corev1.PodSpec{
			InitContainers: []corev1.Container{{Image: "setup"}},
			Volumes:        []corev1.Volume{{VolumeSource: corev1.VolumeSource{Image: &corev1.ImageVolumeSource{Reference: "example.com/model:3"}}}},
		}},
		{ObjectMeta: metav1.ObjectMeta{UID: "crashing"}},
		{ObjectMeta: metav1.ObjectMeta{UID: "finished"}, Status: corev1.PodStatus{Phase: corev1.PodSucceeded}},
	}
	image := func(name string) cri.Item { return cri.Item{Kind: cri.ItemImage, Names: []string{name}} }
	dead := func(pod string, second int64) cri.Item {
		created := time.Unix(second, 0)
		return cri.Item{Kind: cri.ItemContainer, ID: pod + created.String(), Name: "main", Pods: []string{pod}, Created: created}
	}
	cases := map[string]struct {
		item    cri.Item
		garbage bool
	}{
		"an image that nobody names":         {image("example.com/old:1"), true},
		"another tag of a named image":       {image("example.com/model:2"), true},
		"an image under its short name":      {image("docker.io/library/setup:latest"), false},
		"an image that is mounted":           {image("example.com/model:3"), false},
		"a pinned image":                     {cri.Item{Kind: cri.ItemImage, Live: true}, false},
		"an image of another program's":      {cri.Item{Kind: cri.ItemImage, Namespace: "builder"}, false},
		"a live pod's last dead container":   {dead("crashing", 2), false},
		"the one before it":                  {dead("crashing", 1), true},
		"a finished pod's container":         {dead("finished", 1), true},
		"the container of a pod that's gone": {dead("gone", 1), true},
	}
	var items []cri.Item
	for _, c := range cases {
		items = append(items, c.item)
	}
	needs := NeedsOf(pods, items)
	for name, c := range cases {
		if got := needs.IsGarbage(c.item); got != c.garbage {
			t.Errorf("%s: garbage is %v", name, got)
		}
	}
}
