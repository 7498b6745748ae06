package volumes

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/plimsoll-io/plimsoll/agent/api"
	"github.com/plimsoll-io/plimsoll/agent/internal/source"
	"github.com/plimsoll-io/plimsoll/agent/internal/source/kube"
	"github.com/plimsoll-io/plimsoll/agent/internal/source/kubelet"
	"github.com/plimsoll-io/plimsoll/agent/internal/volumes/causes"
	"github.com/plimsoll-io/plimsoll/agent/internal/volumes/evidence"
	"github.com/plimsoll-io/plimsoll/internal/text"
)

// An arrival is the attaching, mounting or growing of one volume for one pod. At each pass, arrival_phase.go,
// arrival_other.go and resize.go say how far each has come. This file follows them from pass to pass, has the slow ones
// examined on another goroutine, and decides which are stuck.

// arrivalKey names an arrival by its pod's UID and the volume's name in the pod.
type arrivalKey struct{ pod, volume string }

// sighting is what one pass saw of an arrival.
type sighting struct {
	pod *corev1.Pod
	need
	claimUID types.UID
	block    bool
	// facts is the input of causes.DecideArrival, which updateVerdict completes. target is the input of an examination.
	facts  causes.Arrival
	target evidence.ArrivalTarget
}

// arrival is the latest sighting with its history. It is made at the first sighting, and dropped at the first pass that
// has none.
type arrival struct {
	sighting
	timeline []api.Step
	// fingerprint sums up how far it has come. It changes when the arrival makes progress, last at progressAt.
	fingerprint string
	progressAt  time.Time
	// stuckTimerStart is when --stuck-after began to count: at the arrival's start, or at its progress after being stuck.
	stuckTimerStart time.Time
	// sawStart is true if this process is taken to have seen it begin, and false if it may have been under way when the agent started.
	sawStart bool

	// evidence is from the examination that started at examined. It is nil if there has been none since the last
	// progress. The next starts at due.
	evidence      *causes.ArrivalOnNode
	examined, due time.Time
	verdict       causes.Verdict
	stuck         bool
	// announced is the cause in the last Event, or empty if there was none.
	announced api.Cause
}

// arrivalBatch is the arrivals that are examined together.
type arrivalBatch struct {
	arrivals     []*arrival
	fingerprints []string
	started      time.Time
	found        []causes.ArrivalOnNode
}

// followArrivals brings the arrivals up to date. Without the API server they stay as they were last seen.
func (t *Tracker) followArrivals(ctx context.Context, node source.Facts) {
	if !node.Cluster.Current() {
		return
	}
	before := t.arrivals
	t.arrivals = map[arrivalKey]*arrival{}
	if before == nil {
		t.firstSawCluster = node.Now
	}
	for _, s := range slices.Concat(t.sightStartingPods(node, before), t.sightResizes(node)) {
		key := arrivalKey{s.target.PodUID, s.name}
		a := cmp.Or(before[key], &arrival{sawStart: before != nil && !t.mayPredateAgent(s.pod, node.Now)})
		delete(before, key)
		a.advance(s, node.Now)
		a.updateVerdict(node.Now, t.opts.StuckAfter)
		t.postArrivalEvent(node, a)
		t.arrivals[key] = a
	}
	// What is left in before has ended since the last pass. The histograms take only healthy arrivals that were seen from start to end,
	// so not one that was stuck, or that ended because its pod was deleted.
	for key, a := range before {
		pod := node.Cluster.Pods[types.UID(key.pod)]
		podGoesOn := pod != nil && pod.DeletionTimestamp == nil
		isRealStorage := a.driver != "" && !kubelet.IsNodeLocal(a.driver) // and not a Secret or the like
		if a.sawStart && a.announced == "" && podGoesOn && isRealStorage {
			t.arrivalTimes.observe(a.driver, a.timeline, node.Now)
		}
	}
	t.examineArrivals(ctx, node)
}

// firstLookUps is how long a new agent may take to read the claims and the PersistentVolumes of its node's pods.
const firstLookUps = 30 * time.Second

// mayPredateAgent reports whether an arrival that is sighted for the first time may have begun before the agent did. A claim's
// arrival cannot be sighted until its claim has been read, which is a few passes after its pod is first seen.
func (t *Tracker) mayPredateAgent(pod *corev1.Pod, now time.Time) bool {
	started := pod.Status.StartTime
	return now.Sub(t.firstSawCluster) < firstLookUps && started != nil && started.Time.Before(t.firstSawCluster)
}

// advance takes a new sighting, and starts the diagnosis anew if it shows any progress.
func (a *arrival) advance(s sighting, now time.Time) {
	a.sighting = s
	if len(a.timeline) == 0 {
		a.progressAt = now
		// An arrival that was under way when the agent started is dated from when the kubelet took its pod.
		if started := s.pod.Status.StartTime; !a.sawStart && started != nil && s.pod.Status.Phase == corev1.PodPending {
			a.progressAt = monotonic(started.Time, now)
		}
		a.timeline, a.stuckTimerStart = []api.Step{{Phase: s.facts.Phase, Time: a.progressAt}}, a.progressAt
	}
	fingerprint := fmt.Sprint(s.driver, s.facts.Phase, s.facts.Called, s.target.Published.ID)
	if fingerprint == a.fingerprint {
		return
	}
	if isFirstSighting := a.fingerprint == ""; !isFirstSighting {
		a.progressAt = now
		if a.timeline[len(a.timeline)-1].Phase != s.facts.Phase {
			// Concat copies the timeline, to which a published report still refers.
			kept := a.timeline[:min(len(a.timeline), maxSteps-1)]
			a.timeline = slices.Concat(kept, []api.Step{{Phase: s.facts.Phase, Time: now}})
		}
	}
	if a.stuck {
		a.stuckTimerStart = now // It has been mended, and gets its full time for the rest.
	}
	a.fingerprint, a.evidence, a.examined, a.due = fingerprint, nil, time.Time{}, a.progressAt.Add(firstExamination)
	if s.isOtherMounts() {
		a.due = a.progressAt.Add(firstLookAtOtherMounts)
	}
}

// updateVerdict decides the cause from the latest sighting and evidence. An arrival is stuck once it has a cause and
// has taken stuckAfter.
func (a *arrival) updateVerdict(now time.Time, stuckAfter time.Duration) {
	a.verdict = causes.Verdict{}
	if a.evidence != nil {
		facts := a.facts
		facts.Namespace, facts.Pod = a.pod.Namespace, a.pod.Name
		facts.ArrivalOnNode, facts.Idle = *a.evidence, now.Sub(a.progressAt)
		facts.Disk, facts.Resize = cmp.Or(a.facts.Disk, facts.Disk), a.facts.Resize
		facts.Overdue = now.Sub(a.stuckTimerStart) >= stuckAfter && facts.Idle >= slowestStep
		a.verdict = causes.DecideArrival(facts)
	}
	a.stuck = !a.hidden() && a.verdict.Cause() != "" && now.Sub(a.stuckTimerStart) >= stuckAfter
}

// hidden reports whether the arrival is left out of the report. Nearly every starting pod waits a moment for a Secret
// or the like, and for its other mounts (arrival_other.go). Those are shown only if the fault lies with them, and not
// for a cause that holds up everything, such as a kubelet that is down.
func (a *arrival) hidden() bool {
	cause := a.verdict.Cause()
	hasOwnTrouble := cause == api.CauseSourceMissing || cause == api.CauseMountFailing
	return (kubelet.IsNodeLocal(a.driver) || a.isOtherMounts()) && !hasOwnTrouble
}

// examineArrivals starts an examination of the arrivals that are due for one, unless one is under way.
func (t *Tracker) examineArrivals(ctx context.Context, node source.Facts) {
	b := &arrivalBatch{started: node.Now}
	var targets []evidence.ArrivalTarget
	for _, a := range t.arrivals {
		if !node.Now.Before(a.due) {
			b.arrivals, b.fingerprints, targets = append(b.arrivals, a), append(b.fingerprints, a.fingerprint), append(targets, a.target)
		}
	}
	if t.examiningArrivals || len(targets) == 0 {
		return
	}
	t.examiningArrivals = true
	t.running.Go(func() {
		b.found = t.examiner.ExamineArrivals(ctx, node, targets)
		t.examinedArrivals <- b
	})
}

// storeArrivalEvidence keeps a batch's evidence on the arrivals that have made no progress since it started.
func (t *Tracker) storeArrivalEvidence(b *arrivalBatch) {
	t.examiningArrivals = false
	for i, a := range b.arrivals {
		if a.fingerprint == b.fingerprints[i] {
			a.evidence, a.examined = &b.found[i], b.started
			a.due = b.started.Add(max(examinationRest.of(time.Since(b.started)), examinationSpacing.of(b.started.Sub(a.progressAt))))
		}
	}
}

// postArrivalEvent posts a Warning on the Node, the pod and the claim, once for each cause of a stuck arrival.
func (t *Tracker) postArrivalEvent(node source.Facts, a *arrival) {
	cause := a.verdict.Cause()
	saysNothingNew := cause == a.announced || cause == api.CauseUnknown && a.announced != ""
	if !a.stuck || saysNothingNew {
		return
	}
	a.announced = cause
	v := a.entry()
	t.opts.Log.Warn("Volume does not arrive", "volume", v.Name(), "pod", v.Pods[0], "phase", v.Phase, "cause", cause)
	event := kube.Event{Warning: true, Reason: string(api.VolumeMountStuck), Message: text.Line(fmt.Sprintf(
		"Pod %s has waited %s for volume %s, which is stuck in %s: %s. For the remedy: %s",
		v.Pods[0], text.Duration(node.Now.Sub(v.Since)), cmp.Or(v.Claim, v.Inline), v.Phase, cause, text.FromDesk("why", v.Pods[0], node.Name)))}
	t.opts.Emit(event)
	event.Object = kube.PodReference(a.pod)
	t.opts.Emit(event)
	if a.claimUID != "" {
		event.Object = kube.ClaimReference(a.pod.Namespace, a.claim, a.claimUID)
		t.opts.Emit(event)
	}
}

// entry returns the arrival as the report shows it.
func (a *arrival) entry() api.Volume {
	v := api.Volume{
		PersistentVolume: a.facts.PV, Namespace: a.pod.Namespace, Claim: a.claim, Driver: a.driver, Handle: a.facts.Handle, Block: a.block,
		Pods: []string{a.pod.Namespace + "/" + a.pod.Name}, Phase: a.facts.Phase, Since: a.timeline[0].Time, Timeline: a.timeline,
		Stuck: a.stuck, Examined: a.examined,
	}
	if a.isOtherMounts() {
		v.Inline = a.nameOfFailedMount()
	} else if v.PersistentVolume == "" {
		v.Inline = a.name
	}
	a.verdict.Apply(&v)
	return v
}

// shownArrivals returns the report's entries, in order.
func (t *Tracker) shownArrivals() []api.Volume {
	shown := []api.Volume{}
	for _, a := range t.arrivals {
		if !a.hidden() {
			shown = append(shown, a.entry())
		}
	}
	slices.SortFunc(shown, func(a, b api.Volume) int {
		return cmp.Or(cmp.Compare(a.Pods[0], b.Pods[0]), cmp.Compare(a.Name(), b.Name()))
	})
	return shown
}
