package evictor

import (
	"cmp"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/plimsoll-io/plimsoll/agent/api"
	"github.com/plimsoll-io/plimsoll/agent/internal/source/kube"
	"github.com/plimsoll-io/plimsoll/eviction"
	"github.com/plimsoll-io/plimsoll/internal/records"
)

// This file decides which plans the journal (journal.go) announces, with a log line, an Event and a saved record. There
// is a plan at every tick, up to eight a second. So a decision that lasts, or that comes back in the same episode of
// disk pressure, is announced only once.

const (
	// episodeTail is how long an episode lasts after the pressure has ended. The kubelet acts late, and
	// its evictions belong to the episode that caused them.
	episodeTail = 2 * time.Minute
	// maxKubeletEvictions bounds what one record says of the kubelet.
	maxKubeletEvictions = 500
)

// notableAfter is how long some decisions must last to be announced. Every ordinary eviction has brief waits. And until
// the samples have caught up with a burst of writes, a plan can be Futile or Blocked by mistake.
var notableAfter = map[eviction.Decision]time.Duration{
	eviction.Blocked:           2 * time.Second,
	eviction.Futile:            2 * time.Second,
	eviction.WaitForFreshStats: 2 * time.Second,
	eviction.WaitForReclaim:    15 * time.Second,
}

// episode is one stretch of disk pressure.
type episode struct {
	lastPressure time.Time
	announced    map[news]bool
	// chosen has the UID of each pod that a plan has picked.
	chosen map[string]bool
	// first is the first decision that was not a wait. What the kubelet does is added to it.
	first *records.Record
}

// diskDecision is a decision on a disk, whatever pods it names. It is the key under which the journal times how long a
// decision has lasted. A wait has no disk, since it is the same wait for all.
type diskDecision struct {
	decision eviction.Decision
	device   string
	resource eviction.Resource
}

// news is the key of one announcement. The same decision for other pods is news again.
type news struct {
	diskDecision
	// pods is the sorted UIDs of the chosen pods. It is empty for a wait.
	pods string
	// hasFailed marks the announcement that a pod's eviction has failed (tell.go).
	hasFailed bool
}

func isWait(d eviction.Decision) bool {
	return d == eviction.WaitForFreshStats || d == eviction.WaitForReclaim
}

func diskDecisionOf(plan eviction.Plan) diskDecision {
	if isWait(plan.Decision) {
		return diskDecision{decision: plan.Decision}
	}
	return diskDecision{plan.Decision, plan.Pressure.Disk.Device, plan.Pressure.Disk.Resource}
}

func newsOf(plan eviction.Plan) news {
	if isWait(plan.Decision) {
		return news{diskDecision: diskDecisionOf(plan)}
	}
	var uids []string
	for _, pod := range records.Chosen(plan) {
		uids = append(uids, pod.UID)
	}
	slices.Sort(uids)
	return news{diskDecision: diskDecisionOf(plan), pods: strings.Join(uids, " ")}
}

// plansUnderPressure returns those of a tick's plans, one for each disk, that belong to an episode.
func plansUnderPressure(tick eviction.Plan) (plans []eviction.Plan) {
	// A wait for a victim's space has no Pressure once the disk is above its line, but it is still part of the episode.
	// Any other plan without Pressure is for a calm disk, or for one without a sample, which the conditions report.
	belongs := func(plan eviction.Plan) bool { return plan.Pressure != nil || plan.Decision == eviction.WaitForReclaim }
	if belongs(tick) {
		plans = append(plans, tick)
	}
	for _, other := range tick.Others {
		// Only one pod is evicted at a time. Another disk's victim is announced when its turn comes.
		if belongs(other) && other.Decision != eviction.Evict {
			plans = append(plans, other)
		}
	}
	return plans
}

// followEpisode notes how long each decision has lasted and which pods have been chosen, and forgets an episode that is
// over. It must see each tick's plan before that is carried out or announced.
func (j *journal) followEpisode(tick eviction.Plan, now time.Time) {
	if now.Sub(j.episode.lastPressure) > episodeTail {
		j.episode.first = nil
		clear(j.episode.announced)
		clear(j.episode.chosen)
	}
	before := j.since
	j.since = map[diskDecision]time.Time{}
	for _, plan := range plansUnderPressure(tick) {
		j.episode.lastPressure = now
		j.since[diskDecisionOf(plan)] = cmp.Or(before[diskDecisionOf(plan)], now)
		for _, pod := range records.Chosen(plan) {
			j.episode.chosen[pod.UID] = true
		}
	}
}

// announceNews announces each disk's decision of a tick, if it has lasted long enough and has not been announced yet.
func (j *journal) announceNews(record records.Record) {
	enforces := j.options.Mode == api.EvictionEnforce
	for _, plan := range plansUnderPressure(record.Plan) {
		record.Plan = plan
		news := newsOf(plan)
		hasLasted := record.Time.Sub(j.since[news.diskDecision]) >= notableAfter[plan.Decision]
		switch {
		case plan.Decision == eviction.None || !hasLasted || j.episode.announced[news]:
		case enforces && plan.Decision == eviction.Cap:
			// announceCaps tells of the caps that really hold.
		case enforces && plan.Decision == eviction.Evict:
			// The record is stored now in case the agent dies. announceEviction follows once the outcome is known.
			j.episode.announced[news] = true
			j.store(record)
		case j.limiter.AllowN(record.Time, 1):
			j.episode.announced[news] = true
			j.announce(record, eventFor(plan.Decision, enforces))
		}
	}
}

// eventFor names a decision's Event: EvictionBlocked, say, or WouldEvict for an act that is only planned.
func eventFor(decision eviction.Decision, enforces bool) kube.Event {
	isAct := decision == eviction.Evict || decision == eviction.Cap || decision == eviction.Reclaim
	if isAct && !enforces {
		return kube.Event{Warning: true, Reason: "Would" + string(decision)}
	}
	return kube.Event{Warning: !isWait(decision), Reason: "Eviction" + string(decision)}
}

// kubeletEvicted counts an eviction by the kubelet, and adds it to the episode's first record.
func (j *journal) kubeletEvicted(pod *corev1.Pod, now time.Time, totals *api.EvictionTotals) {
	seen := records.KubeletEviction{Pod: pod.Namespace + "/" + pod.Name, Time: now, Planned: j.episode.chosen[string(pod.UID)]}
	if seen.Planned {
		totals.KubeletPlanned++
	} else {
		totals.KubeletUnplanned++
	}
	file := ""
	if first := j.episode.first; first != nil && len(first.Kubelet) < maxKubeletEvictions {
		first.Kubelet = append(slices.Clip(first.Kubelet), seen)
		file = j.store(*first)
	}
	j.options.Log.Info("The kubelet evicted a pod", "pod", seen.Pod, "planned", seen.Planned, "record", file)
}
