package evictor

import (
	"context"
	"os"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/plimsoll-io/plimsoll/agent/api"
	"github.com/plimsoll-io/plimsoll/internal/apiclient"
	"github.com/plimsoll-io/plimsoll/internal/beat"
)

// slowly delays the three requests of an eviction. Unlike the fake client that it wraps, it gives
// up when a request's context ends.
func slowly(fake *apiclient.Client, d delay) *apiclient.Client {
	slow := *fake
	slow.Nodes = slowNodes{fake.Nodes, d}
	slow.Pods = func(namespace string) podClient { return slowPods{fake.Pods(namespace), d} }
	slow.Evict = func(ctx context.Context, e *policyv1.Eviction) error {
		if err := d.wait(ctx); err != nil {
			return err
		}
		return fake.Evict(ctx, e)
	}
	return &slow
}

type delay time.Duration

func (d delay) wait(ctx context.Context) error {
	beat.Sleep(ctx, time.Duration(d))
	return ctx.Err()
}

type slowNodes struct {
	apiclient.Nodes
	delay
}

func (s slowNodes) Get(ctx context.Context, name string, o metav1.GetOptions) (*corev1.Node, error) {
	if err := s.wait(ctx); err != nil {
		return nil, err
	}
	return s.Nodes.Get(ctx, name, o)
}

type podClient = apiclient.Objects[*corev1.Pod, *corev1.PodList]

type slowPods struct {
	podClient
	delay
}

func (s slowPods) List(ctx context.Context, o metav1.ListOptions) (*corev1.PodList, error) {
	if err := s.wait(ctx); err != nil {
		return nil, err
	}
	return s.podClient.List(ctx, o)
}

func TestEachRequestOfAnEvictionHasItsOwnDeadline(t *testing.T) {
	withRig(t, api.EvictionEnforce, func(r *rig) {
		r.options.Client, r.options.MaxSampleAge = slowly(r.options.Client, delay(requestTimeout-time.Second)), time.Minute
		r.restart()
		r.add("hog", 1000)
		r.run(3 * requestTimeout)
		if totals := r.report.Totals; totals.Evictions != 1 || totals.Failures != 0 {
			r.t.Errorf("totals %+v", totals)
		}
	})
}

func TestSlowReadsDoNotLetAStaleSampleEvict(t *testing.T) {
	withRig(t, api.EvictionEnforce, func(r *rig) {
		r.options.Client = slowly(r.options.Client, delay(requestTimeout-time.Second))
		r.restart()
		r.add("hog", 1000)
		if r.run(time.Minute); len(r.evictions) > 0 || r.report.Totals.Failures == 0 {
			r.t.Errorf("%d evictions, %d failures", len(r.evictions), r.report.Totals.Failures)
		}
	})
}

func TestQueuedRecordsAreSavedAtShutdown(t *testing.T) {
	withRig(t, api.EvictionObserve, func(r *rig) {
		// The new Evictor's Run has not started, so its records can only queue up.
		r.stop()
		r.evictor = New(r.options)
		const queued = 5
		for _, name := range []string{"hog-1", "hog-2", "hog-3", "hog-4", "hog-5"} {
			r.add(name, 1150, annotated(optOutAnnotation, "true"))
			r.run(3 * time.Second).remove(name)
		}
		ended, cancel := context.WithCancel(r.t.Context())
		cancel()
		r.evictor.Run(ended)
		if len(r.report.Recent) != queued {
			r.t.Fatalf("the decisions are %+v", r.report.Recent)
		}
		for _, decision := range r.report.Recent {
			if _, err := os.Stat(decision.File); err != nil {
				r.t.Error(err)
			}
		}
	})
}
