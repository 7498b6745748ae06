package render

import (
	"fmt"
	"time"

	"github.com/plimsoll-io/plimsoll/cmd/internal/fleet"
	"github.com/plimsoll-io/plimsoll/internal/text"
)

// Workload shows a workload's pods and its peak, and the request and limit that it should have.
func Workload(w fleet.Workload, all bool, now time.Time, width int) string {
	p := newPage(now, width)
	headline := fmt.Sprintf("%s in %s has %s", workloadWord(w.Name), w.Namespace, counted(len(w.Pods), "pod"))
	if len(w.Unanswered) > 0 {
		headline += " " + onNodes(w.Coverage)
	}
	p.wrap("", headline+".")
	pods := table{header: []string{"POD", "USED", "PEAK", "REQUEST", "LIMIT", "NODE"}, right: []int{1, 2, 3, 4}}
	orNone := func(bytes *int64) string {
		if bytes == nil {
			return "none"
		}
		return size(bytes)
	}
	for _, pod := range w.Pods {
		pods.row(pod.Name, size(pod.UsedBytes), size(pod.PeakBytes), orNone(pod.RequestBytes), orNone(pod.LimitBytes), pod.Node)
	}
	p.fleetRows(pods, all, "pods")
	p.gap()
	if len(w.Peaks) > 0 {
		top, seen := w.Peaks[0], counted(w.Evidence.Pods, "pod")+" and "+duration(w.Evidence.WatchedSeconds)+" of running"
		if w.Evidence.Completed > 0 {
			seen += fmt.Sprintf(", with %d run to the end", w.Evidence.Completed)
		}
		peak := text.Bytes(top.Bytes) + ", as the kubelet counts"
		if top.Bytes > 0 {
			peak += ", " + p.age(top.Time) + " ago on " + top.Node
		}
		p.wrap("", "Its peak is "+peak+". That rests on "+seen+".")
	}
	if w.Withheld != "" {
		p.wrap("", "No suggestion: "+w.Withheld+".")
	} else {
		printSuggestion(p, w)
	}
	printUnanswered(p, w.Coverage)
	return p.String()
}

func printSuggestion(p *page, w fleet.Workload) {
	t := table{header: []string{"CONTAINER", "SUGGESTED REQUEST", "LIMIT"}, right: []int{1, 2}}
	for _, v := range w.Suggestion {
		t.row(v.Container, v.Request, v.Limit)
	}
	p.table(t)
	p.gap()
	if w.Command == "" {
		p.wrap("", "Put these into its manifest, as ephemeral-storage under resources.")
		p.wrap("", "Risk: The kubelet evicts a pod that passes its limit.")
		return
	}
	p.line("To set them:")
	p.line("  %s", w.Command)
	p.wrap("", "Risk: In most workloads this starts a rollout, which replaces every pod. The kubelet evicts a pod that passes its limit.")
}
