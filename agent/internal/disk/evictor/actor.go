package evictor

import (
	"errors"
	"maps"
	"math"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/plimsoll-io/plimsoll/agent/internal/source"
	"github.com/plimsoll-io/plimsoll/agent/internal/source/cri"
	"github.com/plimsoll-io/plimsoll/agent/internal/source/kube"
	"github.com/plimsoll-io/plimsoll/internal/records"
)

const (
	// retryAfter is how long a pod counts as blocked after the API server has refused to evict it.
	retryAfter = 10 * time.Second
	// longestRecheck is the longest wait of recheckBackoff.
	longestRecheck = 16 * time.Second
)

// recheckBackoff is how long nobody is chosen after the API server has failed to confirm a plan. The
// wait doubles with each failure in a row, since a server that throttles is not helped by more lists.
var recheckBackoff = wait.Backoff{Duration: time.Second, Factor: 2, Cap: longestRecheck, Steps: math.MaxInt}

// errOutOfDate is an eviction that was not asked for, because a fresh read did not confirm the plan.
var errOutOfDate = errors.New("the plan may be out of date")

// attempt is one eviction, on its way to the actor's goroutine and back.
type attempt struct {
	record records.Record
	// view is the node's pods as the plan saw them.
	view   *kube.View
	victim knownPod
	// runtime is nil if the node has none that the agent knows.
	runtime *cri.Client
	// after is the history with this eviction, and before what it goes back to if the pod stays.
	before, after history
	err           error
	// podStays is true when the eviction is known not to have happened. After a timeout or a server's error it is false
	// although err is set, since the eviction may have happened.
	podStays bool
	// taintedUntil is when the taint was to end before this attempt. It goes back to that if the pod stays.
	taintedUntil time.Time
}

// actor carries out evictions, one at a time. This file has the half that runs on the agent's loop. begin hands an
// attempt through todo to the goroutine of evict.go, and on a later tick finished collects it from done.
//
// begin assumes success: it adds the eviction to the history, and prolongs the node's taint. If the pod turns out to
// stay, finished undoes both.
type actor struct {
	options    Options
	todo, done chan attempt
	tainter    *tainter

	// Only the loop uses the rest. busy is true while an attempt is on its way.
	busy    bool
	history history
	// refusal is the last eviction that did not happen.
	refusal   attempt
	refusedAt time.Time
	// recheckAt is when a pod may be chosen again, after a plan that was not confirmed. backoff gives the next such
	// wait.
	recheckAt time.Time
	backoff   wait.Backoff
}

// notReady says why no pod may be chosen for now.
func (a *actor) notReady() string {
	switch {
	case a.busy:
		return "an eviction has not been answered"
	case time.Now().Before(a.recheckAt):
		return "the API server did not confirm the last plan"
	}
	return ""
}

// forbids says why earlier attempts rule out a pod's eviction, or returns "" if they do not. Either the API server has just refused
// to evict this pod, or --eviction-limit is used up. A plan that was out of date is not held against its victim, whose eviction
// was never asked for: notReady makes all pods wait after that.
func (a *actor) forbids(pod *corev1.Pod, now time.Time) string {
	last := &a.refusal
	wasRefused := last.err != nil && !errors.Is(last.err, errOutOfDate) && last.victim.object.UID == pod.UID
	if wasRefused && now.Sub(a.refusedAt) < retryAfter {
		return last.record.Failure
	}
	return a.history.overLimit(a.options.Limit, now)
}

// begin starts an eviction. It never blocks, because no plan says Evict while the actor is busy.
func (a *actor) begin(record records.Record, node source.Facts, victim knownPod) {
	view := node.Cluster
	after := a.history.with(victim.object, slices.Collect(maps.Values(view.Pods)), record.Time)
	next := attempt{
		record: record, view: view, victim: victim, runtime: node.Kubelet.Runtime,
		before: a.history, after: after, taintedUntil: a.tainter.until,
	}
	if isReplaced(victim.object) {
		a.tainter.hold(node.Now)
	}
	a.busy, a.history = true, after
	a.todo <- next
}

// finished returns, once, the attempt that the API server has answered.
func (a *actor) finished() (attempt, bool) {
	select {
	case done := <-a.done:
		a.busy = false
		unconfirmed := errors.Is(done.err, errOutOfDate)
		// The back-off starts anew unless this failure follows another closely.
		if !unconfirmed || time.Since(a.recheckAt) > longestRecheck {
			a.backoff = recheckBackoff
		}
		if unconfirmed {
			a.recheckAt = time.Now().Add(a.backoff.Step())
		}
		if done.podStays {
			a.history, a.refusal, a.refusedAt = done.before, done, time.Now()
			a.tainter.until = done.taintedUntil
		}
		return done, true
	default:
		return attempt{}, false
	}
}
