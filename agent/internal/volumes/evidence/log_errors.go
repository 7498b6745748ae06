package evidence

import (
	"regexp"
	"slices"
	"strings"

	"github.com/plimsoll-io/plimsoll/agent/internal/source/kubelet"
	"github.com/plimsoll-io/plimsoll/internal/text"
)

// This file finds the kubelet's last error about a volume in the log that log.go has read. Such an entry looks like
// this:
//
//	E0102 ...] Operation for "{volumeName:kubernetes.io/csi/DRIVER^HANDLE ...}" failed. ... Error: UnmountVolume.TearDown
//	failed for volume "data" (UniqueName: "kubernetes.io/csi/DRIVER^HANDLE") pod "UID" (UID: "UID") : rpc error: ...
//
// A volume is recognized by its unique name. That ends in DRIVER^HANDLE for a CSI volume, and in PODUID-NAME for one
// that belongs to a single pod, such as a Secret.

// errorLimit bounds the bytes of an error that go into the report.
const errorLimit = 1500

// withClosingQuote returns the two ways in which a quoted name can end in the log: with the quote, or with the
// backslash that escapes it. Searching for those keeps "pv-1" from matching "pv-10".
func withClosingQuote(name string) []string { return []string{name + `"`, name + `\`} }

// releaseStep matches the kubelet's names for the steps of a release.
var releaseStep = regexp.MustCompile(`(UnmountVolume|UnmountDevice|UnmapVolume|UnmapDevice|GetDeviceMountRefs|error cleaning subPath)`)

// lastError returns the last error about releasing a volume, unless that failure is over.
func (l kubeletLog) lastError(v kubelet.Volume, pods []string) string {
	var names []string
	if v.Handle != "" {
		names = append(names, withClosingQuote(v.Driver+"^"+v.Handle)...)
	}
	for _, uid := range pods {
		names = append(names, withClosingQuote(uid+"-"+v.PV)...)
	}
	if !kubelet.IsCSI(v.Driver) {
		// The unique name of an in-tree disk differs from plugin to plugin, so it is recognized by its folders, or by
		// its pod and name. A ";" is where entriesOf has joined two lines, as after the arguments of umount.
		for _, p := range v.Publications {
			names = append(names, p.Path+";", p.PodUID+`"). InnerVolumeSpecName "`+v.PV+`"`)
		}
		if v.Staging.Path != "" {
			names = append(names, v.Staging.Path+";", v.Staging.Path+`"`, v.Staging.Path+`\`)
		}
	}
	return l.lastFailure(names, releaseStep, v.PodUIDs())
}

// arrivalStep matches the kubelet's names for the steps of an arrival, but for the check that a volume is attached. That
// fails for a while in every healthy one.
var arrivalStep = regexp.MustCompile(`\b(MountVolume|MapVolume)\.`)

// anyMountStep also matches what the kubelet says of a pod's volumes as a whole.
var anyMountStep = regexp.MustCompile(arrivalStep.String() + `|failed to process volumes=\[[^\]]`)

// lastMountError returns the last error about mounting or growing a volume, unless that failure is over.
func (l kubeletLog) lastMountError(t ArrivalTarget) string {
	// A target with no name stands for all of the pod's other mounts.
	if t.Name == "" {
		return l.lastFailure([]string{t.PodUID}, anyMountStep, nil)
	}
	name := t.PodUID + "-" + t.Name
	if t.Handle != "" {
		name = t.Driver + "^" + t.Handle
	}
	names := withClosingQuote(name)
	if !kubelet.IsCSI(t.Driver) && !kubelet.IsNodeLocal(t.Driver) {
		names = append(names, `for volume "`+t.Name+`" `, `for volume \"`+t.Name+`\" `) // The unique name of an in-tree disk is its plugin's own invention.
		if t.IsInline {
			l.lines = slices.DeleteFunc(slices.Clone(l.lines), func(line string) bool { return !strings.Contains(line, t.PodUID) })
		}
	}
	return l.lastFailure(names, arrivalStep, []string{t.PodUID})
}

// stepOfOnePod matches the steps that the kubelet takes once for each pod of a volume, and not once for the node.
var stepOfOnePod = regexp.MustCompile(`MountVolume\.SetUp|MapPodDevice|UnmountVolume|UnmapVolume|error cleaning subPath`)

var podUID = regexp.MustCompile(`\(UID: \\?"([^"\\]+)`)

// podIn returns the UID of the pod that an entry is about, or "" if it is about the volume as a whole.
func podIn(line string) string {
	if found := podUID.FindStringSubmatch(line); found != nil {
		return found[1]
	}
	return ""
}

// lastFailure returns the latest failure of a step among the lines that have any of names, or "" if there is none that still holds.
//
// A later success ends a failure. But pods can share a volume, and that one of them has mounted or unmounted it says nothing
// of another's own step. So for the pods in waiting, whose UIDs are given, such a failure outlasts the successes of other pods.
func (l kubeletLog) lastFailure(names []string, step *regexp.Regexp, waiting []string) string {
	succeededSince := map[string]bool{} // by the pod's UID
	for _, line := range slices.Backward(l.lines) {
		if !slices.ContainsFunc(names, func(name string) bool { return strings.Contains(line, name) }) {
			continue
		}
		switch lower := strings.ToLower(line); {
		case strings.Contains(line, "WaitForAttach succeeded"):
			// The kubelet logs this anew before each try, so it does not mean that an earlier failure is over.
		case strings.HasSuffix(strings.TrimRight(line, `"`), "not registered"):
			// While the node's network is not ready, the kubelet watches none of a pod's Secrets, and their mounts fail with this
			// error. Nothing is wrong with the volume, so the line is passed over.
		case strings.Contains(lower, " succeeded for volume") || strings.Contains(line, "Volume detached for volume"):
			pod := podIn(line)
			if pod == "" {
				return ""
			}
			succeededSince[pod] = true
		case strings.Contains(lower, "failed") && step.MatchString(line):
			pod := podIn(line)
			podStillFails := stepOfOnePod.MatchString(line) && slices.Contains(waiting, pod) && !succeededSince[pod]
			if len(succeededSince) > 0 && !podStillFails {
				continue
			}
			if _, after, found := strings.Cut(line, "Error: "); found {
				line = after
			} else if _, after, found := strings.Cut(line, "] "); found {
				line = after
			}
			return text.CutMiddle(strings.ReplaceAll(line, `\"`, `"`), errorLimit)
		}
	}
	return ""
}
