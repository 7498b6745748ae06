package fleet

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"k8s.io/utils/ptr"

	"github.com/plimsoll-io/plimsoll/agent/api"
	"github.com/plimsoll-io/plimsoll/internal/text"
)

const (
	mebibyte = 1 << 20
	// leastLimit is the smallest limit that is suggested. The kubelet keeps up to five log files of 10Mi for a
	// container, and they count against its limit, so even a container that has been quiet so far needs room for them.
	leastLimit = 64 * mebibyte
	// enoughRuns is how many pods must have run to completion for their peak to be trusted, however briefly they ran.
	// For a Job one is enough, since it runs only once.
	enoughRuns = 3
)

// Workload is what one workload's pods use and have used, and what it should ask for.
type Workload struct {
	Version int `json:"version"`
	Coverage
	Namespace string       `json:"namespace"`
	Name      api.Workload `json:"workload"`
	// Pods and Peaks have the largest first.
	Pods  []PodOnNode  `json:"pods"`
	Peaks []PeakOnNode `json:"peaks"`
	// Evidence is what the peaks rest on.
	Evidence Evidence `json:"evidence"`
	// Suggestion is absent if it is Withheld, which says why.
	Suggestion []Values `json:"suggestion,omitempty"`
	Withheld   string   `json:"withheld,omitempty"`
	// Command applies the suggestion. There is none for a kind whose pods cannot be changed by a patch.
	Command string `json:"command,omitempty"`
}

// PodOnNode is a pod and where it runs.
type PodOnNode struct {
	api.PodUsage
	Node string `json:"node"`
}

// PeakOnNode is a peak and where it was reached.
type PeakOnNode struct {
	api.Peak
	Node string `json:"node"`
}

// Evidence is how much of a workload the agents have seen.
type Evidence struct {
	Pods      int `json:"pods"`
	Completed int `json:"completed"`
	// WatchedSeconds is the longest that any one node has seen it run.
	WatchedSeconds float64 `json:"watchedSeconds"`
}

// Values are the ephemeral storage that one container should have.
type Values struct {
	Container string `json:"container"`
	Request   string `json:"request"`
	Limit     string `json:"limit"`
}

// Add takes one node's part.
func (w *Workload) Add(node string, usage api.NodeUsage) {
	for _, pod := range usage.Pods {
		w.Pods = append(w.Pods, PodOnNode{pod, node})
	}
	var watched float64
	for _, peak := range usage.Peaks {
		w.Peaks, watched = append(w.Peaks, PeakOnNode{peak, node}), watched+peak.WatchedSeconds
		w.Evidence.Pods, w.Evidence.Completed = w.Evidence.Pods+peak.Pods, w.Evidence.Completed+peak.Completed
	}
	w.Evidence.WatchedSeconds = max(w.Evidence.WatchedSeconds, watched)
}

// Suggest is called after the last Add. It sorts the lists, and either suggests a request and a limit for each of the
// containers, or says in Withheld why it cannot. mustHold is how long the peak must have stopped rising. unseen names
// the workload's pods on the nodes that did not answer.
func (w *Workload) Suggest(containers []string, mustHold time.Duration, unseen []string) {
	slices.SortFunc(w.Pods, func(a, b PodOnNode) int {
		return cmp.Or(cmp.Compare(ptr.Deref(b.UsedBytes, -1), ptr.Deref(a.UsedBytes, -1)), cmp.Compare(a.Name, b.Name))
	})
	slices.SortFunc(w.Peaks, func(a, b PeakOnNode) int { return cmp.Or(cmp.Compare(b.Bytes, a.Bytes), cmp.Compare(a.Node, b.Node)) })
	// An agent counts a pod only in the week in which it first saw the pod, and keeps two weeks. So the count can be 0 for a pod
	// that has run for longer, though any peak shows that there was at least one.
	w.Evidence.Pods = max(w.Evidence.Pods, min(len(w.Peaks), 1))
	w.Withheld = w.whyNoSuggestion(mustHold, unseen)
	if w.Withheld == "" {
		w.Suggestion = w.valuesFor(containers)
	}
}

func (w *Workload) whyNoSuggestion(mustHold time.Duration, unseen []string) string {
	if len(unseen) > 0 {
		return "the nodes of these pods did not answer: " + text.Some(unseen, 3)
	} else if len(w.Peaks) == 0 {
		return "no agent has seen a pod of it run"
	}
	// Each node reports peaks of its own. Those within a tenth of the largest count as the same level.
	largest := w.Peaks[0].Bytes
	highest := slices.DeleteFunc(slices.Clone(w.Peaks), func(p PeakOnNode) bool { return p.Bytes < largest-largest/10 })
	latest := slices.MaxFunc(highest, func(a, b PeakOnNode) int { return a.Until.Compare(b.Until) })
	// A peak must also have held for a quarter of the time that was watched, or slow and steady growth would pass. HeldSeconds starts
	// anew whenever the peak rises by a tenth. A pod that has grown evenly for 100 h takes 10 h to add a tenth, which may be more
	// than mustHold, but is never a quarter.
	hasHeld := func(p PeakOnNode) bool { return p.HeldSeconds >= max(mustHold.Seconds(), p.WatchedSeconds/4) }
	kind, _ := w.Name.Split()
	switch {
	case latest.AtLimit:
		return "at its peak the pod was over a limit, so how much it needs is not known. Raise that limit, by doubling it for a start, and ask again once it has run"
	case slices.ContainsFunc(highest, hasHeld), w.Evidence.Completed >= enoughRuns, kind == "Job" && w.Evidence.Completed > 0:
		return ""
	case w.Evidence.WatchedSeconds < mustHold.Seconds():
		return fmt.Sprintf("it has been watched too briefly. The peak must hold for %s (--held-for), or %d pods run to their end", text.Duration(mustHold), enoughRuns)
	}
	return "the peak rose by a tenth only " + text.Duration(time.Duration(highest[0].HeldSeconds)*time.Second) + " of running ago, so it may still be growing"
}

// valuesFor gives each container its peak as its request, and twice that as its limit.
//
// Some of a pod's usage belongs to no container, such as its emptyDirs. The kubelet still counts it against the sum of
// the containers' limits, so it is added to the largest container. If the pod peaked at 500Mi, and its containers at
// 100Mi and 50Mi, they are sized for 450Mi and 50Mi.
func (w *Workload) valuesFor(containers []string) (values []Values) {
	peaks, shared := make([]int64, len(containers)), w.Peaks[0].Bytes
	for i, name := range containers {
		for _, peak := range w.Peaks {
			peaks[i] = max(peaks[i], peak.Containers[name])
		}
		shared -= peaks[i]
	}
	if len(peaks) > 0 {
		peaks[slices.Index(peaks, slices.Max(peaks))] += max(shared, 0)
	}
	for i, name := range containers {
		request, limit := (peaks[i]+mebibyte-1)/mebibyte, max(2*peaks[i], leastLimit)/mebibyte
		values = append(values, Values{name, fmt.Sprint(roundUp(max(request, 1)), "Mi"), fmt.Sprint(roundDown(limit), "Mi")})
	}
	return values
}

// roundDown and roundUp keep two significant digits, so that 1234 becomes 1200 and 1300.
func roundDown(n int64) int64 { return n / unitOf(n) * unitOf(n) }
func roundUp(n int64) int64   { return roundDown(n + unitOf(n) - 1) }

// unitOf returns the place value of n's second digit: 100 for 1234. It is 1 for a number below 100.
func unitOf(n int64) int64 {
	unit := int64(1)
	for n/unit >= 100 {
		unit *= 10
	}
	return unit
}
