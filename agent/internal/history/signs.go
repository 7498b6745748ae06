package history

import (
	"cmp"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/plimsoll-io/plimsoll/agent/api"
	"github.com/plimsoll-io/plimsoll/agent/internal/source/kube"
	"github.com/plimsoll-io/plimsoll/internal/text"
)

// This file reads the signs of trouble out of one report. The Recorder (recorder.go) keeps one incident open for each
// topic that has a sign.

// topic is what one incident is about. The subject is a condition's type, a volume, a claim or a disk. It is empty for
// pressure and limits, of which a node has one incident at a time.
type topic struct {
	kind    api.IncidentKind
	subject string
}

var (
	pressure = topic{kind: api.IncidentDiskPressure}
	limits   = topic{kind: api.IncidentLimitExceeded}
)

// sign is one piece of evidence, at one moment, that there is trouble.
type sign struct {
	topic
	// since is when the trouble began, where that is known to be before now.
	since time.Time
	// summary is for the list of incidents. Those of pressure and limits are made from their details instead.
	summary string
	// note is the line for the incident's timeline. It is added only if the last look had no sign with the same reason,
	// so trouble that stays the same is noted once.
	reason, note string
	volume       *api.Volume
	slowDisk     *api.DiskIO
}

// moment is what the agent knew at one tick.
type moment struct {
	report  *api.Report
	cluster *kube.View
}

// faults has the conditions that make an incident of their own, and what each means.
var faults = map[api.ConditionType]string{
	api.FilesystemFaulted:      "a filesystem failed",
	api.FilesystemUnresponsive: "a node filesystem stopped answering",
	api.VolumeUnresponsive:     "a volume stopped answering",
	api.KubeletUnresponsive:    "the kubelet stopped answering",
}

// claimFaults is the same for the warnings on a claim.
var claimFaults = map[api.WarningReason]string{
	api.WarningFull:       "filled up",
	api.WarningReadOnly:   "turned read-only",
	api.WarningStale:      "lost its storage",
	api.WarningOnNodeDisk: "was written to the node's disk, and not to its volume",
}

// signs returns what is wrong at a moment.
func (m moment) signs() []sign {
	var signs []sign
	for _, c := range m.report.Conditions {
		s := sign{since: c.Since, reason: c.Reason, note: string(c.Type) + ": " + c.Message}
		switch {
		case c.Status != api.StatusTrue:
			continue
		case c.Type == api.FilesystemNearlyFull:
			s.topic = pressure
		case faults[c.Type] != "":
			s.topic, s.summary = topic{api.IncidentFault, string(c.Type)}, faults[c.Type]+m.affected(c.Type)
		default:
			continue
		}
		signs = append(signs, s)
	}
	if m.kubeletHasPressure() {
		signs = append(signs, sign{topic: pressure, reason: "DiskPressure", note: "The kubelet reported DiskPressure, and admitted no new pods."})
	}
	for i, disk := range m.report.SlowDisks {
		if disk.Verdict.Lasting {
			signs = append(signs, slowDiskSign(&m.report.SlowDisks[i]))
		}
	}
	for _, list := range [][]api.Volume{m.report.Volumes, m.report.Arrivals} {
		for i := range list {
			signs = append(signs, volumeSigns(&list[i])...)
		}
	}
	return signs
}

// affected names the filesystems that a condition is about, after a colon.
func (m moment) affected(condition api.ConditionType) string {
	var names []string
	for _, fs := range m.report.Filesystems {
		hung, ofNode := fs.State == api.StateHung, fs.IsNodeDisk()
		var isAffected bool
		switch condition {
		case api.FilesystemFaulted:
			isAffected = fs.Fault != ""
		case api.FilesystemUnresponsive:
			isAffected = hung && ofNode
		case api.VolumeUnresponsive:
			isAffected = hung && !ofNode
		}
		if isAffected {
			names = append(names, m.nameOf(fs))
		}
	}
	if len(names) == 0 {
		return ""
	}
	slices.Sort(names)
	return ": " + text.Some(slices.Compact(names), 3)
}

func (m moment) nameOf(fs api.Filesystem) string {
	for _, v := range m.report.Volumes {
		if v.DeviceNumber == fs.DeviceNumber && !fs.IsNodeDisk() {
			return volumeName(v)
		}
	}
	return fs.Mountpoint
}

func volumeName(v api.Volume) string {
	if v.Claim != "" {
		return v.Namespace + "/" + v.Claim
	}
	return v.Name()
}

func (m moment) kubeletHasPressure() bool {
	return m.cluster.Node != nil && slices.ContainsFunc(m.cluster.Node.Status.Conditions, func(c corev1.NodeCondition) bool {
		return c.Type == corev1.NodeDiskPressure && c.Status == corev1.ConditionTrue
	})
}

func volumeSigns(v *api.Volume) (signs []sign) {
	if v.Stuck {
		cause, verb := string(cmp.Or(v.Cause, api.CauseUnknown)), " would not leave: "
		if v.Phase.Arriving() {
			verb = " would not arrive: "
		}
		signs = append(signs, sign{
			topic: topic{api.IncidentStuckVolume, v.Name()}, since: v.Since, volume: v, summary: volumeName(*v) + verb + cause,
			reason: string(v.Phase) + cause, note: strings.Join(append([]string{"Stuck in " + string(v.Phase) + ": " + cause + "."}, v.Evidence...), " "),
		})
	}
	for _, w := range v.Warnings {
		if happened := claimFaults[w.Reason]; happened != "" {
			claim := " claim " + volumeName(*v) + " "
			signs = append(signs, sign{
				topic: topic{api.IncidentFault, volumeName(*v)}, volume: v,
				summary: "the" + claim + happened, reason: string(w.Reason), note: "The" + claim + w.Message,
			})
		}
	}
	return signs
}

func slowDiskSign(disk *api.DiskIO) sign {
	v := disk.Verdict
	cause := string(v.Cause)
	if v.Culprit.Name != "" {
		cause += " by " + v.Culprit.Name
	}
	return sign{
		topic: topic{api.IncidentSlowDisk, disk.Device}, since: v.Since, slowDisk: disk, summary: text.Some(v.Victims, 2) + " waited for " + disk.Device + ": " + cause,
		reason: cause, note: strings.Join(append([]string{cause + "."}, v.Evidence...), " "),
	}
}

// unsure reports whether the agent could not have seen a topic's signs. Their absence then ends nothing.
func (m moment) unsure(t topic) bool {
	condition := api.ConditionType(t.subject)
	switch {
	case t == pressure:
		condition = api.FilesystemNearlyFull
	case t == limits || t.kind == api.IncidentSlowDisk:
		return false
	case faults[condition] == "":
		// The subject is not a condition, so the topic is a stuck volume or a claim's fault.
		return m.report.Lacks(api.SourceVolumes)
	}
	return slices.ContainsFunc(m.report.Conditions, func(c api.Condition) bool { return c.Type == condition && c.Status == api.StatusUnknown })
}
