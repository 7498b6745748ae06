package evictor

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/types"

	"github.com/plimsoll-io/plimsoll/agent/internal/source/kube"
	"github.com/plimsoll-io/plimsoll/eviction"
	"github.com/plimsoll-io/plimsoll/internal/apiclient"
	"github.com/plimsoll-io/plimsoll/internal/records"
)

// This file is the half of the actor (actor.go) that runs on its own goroutine, and does the I/O of one eviction. An
// eviction cannot be undone, so the plan is first checked against a fresh read of the API server.

// run carries out each attempt from todo, and sends it back through done with its outcome.
func (a *actor) run(ctx context.Context) {
	var stopping sync.WaitGroup
	defer stopping.Wait()
	for {
		select {
		case <-ctx.Done():
			return
		case next := <-a.todo:
			next.podStays, next.err = a.evict(ctx, &next)
			next.record.Evicted = next.err == nil
			if next.err != nil {
				next.record.Failure = next.err.Error()
			} else if next.victim.object.DeletionTimestamp != nil && next.runtime != nil {
				stopping.Go(func() { a.shortenGrace(ctx, next) })
			}
			a.done <- next
		}
	}
}

// evict confirms the plan, saves it, and asks for the eviction. Each request has a deadline of its own,
// so that a slow read or a slow disk does not cut short the one request whose outcome must be known.
func (a *actor) evict(ctx context.Context, next *attempt) (podStays bool, err error) {
	if err := a.confirm(ctx, next); err != nil {
		return true, fmt.Errorf("%w: %w", errOutOfDate, err)
	}
	plan, pod := next.record.Plan, next.victim.object
	a.save(saved{Memory: eviction.Memory{}.Evicted(next.record.Facts, plan), History: next.after})
	if isReplaced(pod) {
		// The scheduler must know of the taint before the controller learns of the eviction.
		a.tainter.set(ctx, next.record.Node, true)
	}
	if a.stale(next.record) {
		a.save(saved{History: next.before}) // With no Memory, a restarted agent waits for no victim.
		return true, fmt.Errorf("%w: the victim's sample went stale while the API server answered", errOutOfDate)
	}
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	err = a.options.Client.Evict(ctx, &policyv1.Eviction{
		ObjectMeta: metav1.ObjectMeta{Namespace: pod.Namespace, Name: pod.Name},
		DeleteOptions: &metav1.DeleteOptions{
			GracePeriodSeconds: new(int64(plan.Grace / time.Second)),
			Preconditions:      metav1.NewUIDPreconditions(string(pod.UID)),
		},
	})
	var status apierrors.APIStatus
	switch {
	case err == nil:
		return false, nil
	case !errors.As(err, &status) || status.Status().Code >= 500:
		return false, fmt.Errorf("the eviction may or may not have happened: %w", err)
	}
	// Any other status is a definite refusal. It still counts against --eviction-limit.
	next.before = next.before.withRefusal(next.record.Time)
	a.save(saved{History: next.before})
	if apierrors.IsForbidden(err) {
		return true, fmt.Errorf("the API server refused to evict it (is the role for enforce installed?): %w", err)
	}
	return true, fmt.Errorf("the API server refused to evict it: %w", err)
}

// confirm checks that no pod has changed in a way that could change the plan. One that has begun to leave may free
// enough by itself, and one that has gained or lost a reason not to be evicted changes who may go.
func (a *actor) confirm(ctx context.Context, next *attempt) error {
	live, err := readPods(ctx, a.options.Client, next.record.Node)
	if err != nil {
		return err
	}
	leaving := func(pod *corev1.Pod) bool { return pod == nil || pod.DeletionTimestamp != nil || kube.Finished(pod) }
	for _, seen := range next.view.Pods {
		if leaving(seen) {
			continue
		}
		if fresh := live[seen.UID]; leaving(fresh) || podOf(fresh).Blocked != podOf(seen).Blocked {
			return fmt.Errorf("%s/%s has changed", seen.Namespace, seen.Name)
		}
	}
	return nil
}

// stale reports whether the victim's sample has by now grown too old to evict on. Facts has a clock of its own, so its
// times are compared only with each other.
func (a *actor) stale(record records.Record) bool {
	ageThen := record.Facts.Now.Sub(record.Plan.Victims[0].Time)
	return ageThen+time.Since(record.Time) > a.options.MaxSampleAge
}

// readPods reads a Node's pods afresh, because a watch can fall silent without failing. It fails if the Node is paused.
func readPods(ctx context.Context, client *apiclient.Client, nodeName string) (map[types.UID]*corev1.Pod, error) {
	getting, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	node, err := client.Nodes.Get(getting, nodeName, metav1.GetOptions{})
	if err != nil {
		return nil, err
	}
	if (&kube.View{Node: node}).Paused() {
		return nil, errors.New("the node has just been paused")
	}
	listing, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	list, err := client.Pods("").List(listing, metav1.ListOptions{FieldSelector: fields.OneTermEqualSelector("spec.nodeName", nodeName).String()})
	if err != nil {
		return nil, err
	}
	pods := make(map[types.UID]*corev1.Pod, len(list.Items))
	for i := range list.Items {
		pods[list.Items[i].UID] = &list.Items[i]
	}
	return pods, nil
}

// shortenGrace is for a victim that was terminating already, and has been evicted again with a shorter grace period.
// The kubelet keeps to the period that it first saw, so the runtime is told to stop the containers within the new one.
func (a *actor) shortenGrace(ctx context.Context, done attempt) {
	grace := done.record.Plan.Grace
	ctx, cancel := context.WithTimeout(ctx, grace+requestTimeout)
	defer cancel()
	if err := done.runtime.Stop(ctx, done.victim.pod.UID, grace); err != nil {
		a.options.Log.Warn("A leaving pod may keep its longer grace period", "pod", done.victim.pod.Name, "error", err)
	}
}

// isReplaced reports whether a controller would make another pod in a victim's place.
func isReplaced(victim *corev1.Pod) bool { return metav1.GetControllerOfNoCopy(victim) != nil }
