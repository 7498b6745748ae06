package render

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"k8s.io/utils/ptr"

	"github.com/plimsoll-io/plimsoll/agent/api"
	"github.com/plimsoll-io/plimsoll/internal/text"
)

// This file shows what one node's agent says when it is asked why. diagnosis.go shows the plugin's answer for the whole
// cluster. A volume's arrival is its attaching and mounting for a pod, and its release is its unmounting and detaching.

// Answer is what `why` prints for a name. volume is what was found for it, and report is nil if there is no agent.
// If the name is that of a pod, and the volume is in use with no warning and no known cause, the page is about the pod and all its
// volumes. Otherwise it is about that one volume.
func Answer(name string, volume api.Volume, report *api.Report, details bool, now time.Time, width int) string {
	i := slices.IndexFunc(volume.Pods, func(pod string) bool { return pod == name || strings.HasSuffix(pod, "/"+name) })
	hasKnownCause := volume.Cause != "" && volume.Cause != api.CauseUnknown
	if i < 0 || volume.Pending() || len(volume.Warnings) > 0 || hasKnownCause {
		return Why(volume, details, now, width)
	}
	p, pod := newPage(now, width), volume.Pods[i]
	report = cmp.Or(report, &api.Report{})
	own := &api.Report{
		Pods:    slices.DeleteFunc(slices.Clone(report.Pods), func(p api.Pod) bool { return podName(p) != pod }),
		Volumes: slices.DeleteFunc(slices.Clone(report.Volumes), func(v api.Volume) bool { return !slices.Contains(v.Pods, pod) }),
	}
	isFull := func(v api.Volume) bool {
		fs, _ := report.FilesystemOf(v)
		return v.Claim != "" && (ptr.Deref(fs.AvailableBytes, 1) == 0 || ptr.Deref(fs.InodesFree, 1) == 0)
	}
	if full := slices.IndexFunc(own.Volumes, isFull); full >= 0 {
		p.wrap("", "The claim "+text.Clean(volumeName(own.Volumes[full]))+" of "+text.Clean(pod)+" is full.")
	} else if slow := slices.IndexFunc(report.SlowDisks, func(d api.DiskIO) bool { return d.Verdict.Slows(pod) }); slow >= 0 {
		p.wrap("", text.Clean(pod)+" waits for a slow disk.")
		printSlowDisk(p, report.SlowDisks[slow])
	} else {
		p.wrap("", "Nothing is wrong with the volumes of "+text.Clean(pod)+".")
	}
	printVolumes(p, own, true)
	printClaims(p, report, own.Volumes)
	printPods(p, own, true)
	printList(p, "Not checked", append(volume.Unchecked, "What Kubernetes says of the pod. For that: "+text.Shell("kubectl", "plimsoll", "why", "pod/"+pod))...)
	return p.String()
}

// Why shows where the release or the arrival of one volume stands, each cause, and the remedies.
func Why(v api.Volume, details bool, now time.Time, width int) string {
	p := newPage(now, width)
	p.wrap("", headline(p, v))
	for _, warning := range v.Warnings {
		printList(p, "Warning: "+string(warning.Reason), "The claim "+warning.Message)
	}
	if v.Cause != "" && (v.Cause != api.CauseUnknown || len(v.Warnings) == 0) {
		printFinding(p, "Cause", v.Finding)
	}
	for _, other := range v.Others {
		printFinding(p, "Also", other)
	}
	printList(p, "The kubelet's last error", v.KubeletError)
	if details {
		printDetails(p, v)
	}
	printList(p, "Not checked", v.Unchecked...)
	if !v.Examined.IsZero() && now.Sub(v.Examined) > staleAfter {
		p.gap()
		p.line("The agent looked %s ago.", p.age(v.Examined))
	}
	return p.String()
}

func printDetails(p *page, v api.Volume) {
	p.gap()
	field := func(label, value string) {
		if value != "" {
			p.line("  %-8s%s", label, text.Clean(value))
		}
	}
	if v.Claim != "" {
		field("Claim", v.Namespace+"/"+v.Claim)
	}
	field("Pods", strings.Join(v.Pods, ", "))
	field("Driver", v.Driver)
	field("Handle", v.Handle)
	field("Device", v.DeviceNumber)
	for _, point := range v.Mountpoints {
		field("Mount", point)
	}
	if len(v.Timeline) > 0 {
		p.gap()
		p.line("Timeline")
	}
	for _, step := range v.Timeline {
		p.line("  %s  %-9s  %s ago", step.Time.Local().Format(time.DateTime), step.Phase, p.age(step.Time))
	}
	printList(p, "Ruled out", text.Join(v.RuledOut, ", "))
}

// headline says in one sentence how far the release or the arrival of a volume has come.
func headline(p *page, v api.Volume) string {
	name, hasCause := text.Clean(v.Name()), v.Cause != "" && v.Cause != api.CauseUnknown
	switch {
	case v.Phase.Arriving() && v.Stuck:
		return name + " is stuck in " + string(v.Phase) + ", " + p.age(v.Since) + " after its pod began to wait for it."
	case v.Phase.Arriving():
		return name + " is in " + string(v.Phase) + ", " + p.age(v.Since) + " after its pod began to wait for it."
	case len(v.Warnings) > 0:
		return name + " is in use, and has the warning " + string(v.Warnings[0].Reason) + "."
	case v.Phase == api.PhaseLeaked:
		return name + " has leaked: Kubernetes has let go of it and this node has not, so another node may mount it too."
	case v.Stuck:
		return name + " is stuck in " + string(v.Phase) + ", " + p.age(v.Since) + " after its release began."
	case v.Pending() && v.Since.IsZero():
		return name + " seems to be waiting in " + string(v.Phase) + "."
	case v.Pending():
		return name + " is in " + string(v.Phase) + ", " + p.age(v.Since) + " after its release began."
	case len(v.Pods) > 0 && hasCause:
		return name + " is in use. Something besides its pods would be in the way of its release."
	case len(v.Pods) > 0 || v.Driver != "":
		return name + " is in use, and no release is pending."
	case hasCause:
		return name + " is not free."
	}
	return name + " looks free."
}

// printFinding writes one cause with its evidence, its remedy and the risk of that.
func printFinding(p *page, title string, f api.Finding) {
	printList(p, title+": "+string(f.Cause), f.Evidence...)
	if f.Remedy != "" {
		p.gap()
		p.wrap("  ", "Remedy: "+f.Remedy)
	}
	if f.Command != "" {
		p.gap()
		p.line("    %s", f.Command)
		p.gap()
	}
	if f.Risk != "" {
		p.wrap("  ", "Risk: "+f.Risk)
	}
}
