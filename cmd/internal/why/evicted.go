package why

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/plimsoll-io/plimsoll/agent/api"
	"github.com/plimsoll-io/plimsoll/agent/cluster"
	"github.com/plimsoll-io/plimsoll/internal/text"
)

// diskEvictionWords matches the kubelet's reasons to evict or refuse a pod that have to do with storage.
var diskEvictionWords = regexp.MustCompile(`(?i)ephemeral|emptydir|inodes|DiskPressure`)

// AskHistory returns the whole of the latest incident on a pod's node in which a pod of its name was lost. It is zero if there is none.
type AskHistory func(pod *corev1.Pod) (api.Incident, error)

// evicted explains a pod that the kubelet has ended or refused because of storage. If it went over a limit of its own,
// the pod is what must change. If the node's disk ran short, another pod may have filled it, and only the history that
// the node's agent keeps can say which.
func (q *Inquiry) evicted(pod *corev1.Pod) Problem {
	node := pod.Spec.NodeName
	incident, lost := q.lossOf(pod)
	p := Problem{Step: Run, Realm: Storage, Quote: statusOf(pod)}
	if cluster.SaysOverOwnLimit(pod.Status.Message) {
		p.Evidence, p.Remedy = overItsLimit(pod, lost)
		return p
	}
	p.Evidence = []string{"The kubelet of " + node + " ended or refused it, because a disk of the node was short."}
	if incident.ID == "" {
		p.Evidence = append(p.Evidence, "That does not show who filled the disk. The kubelet's figure for a container leaves out emptyDirs.")
		p.Remedy = []Act{do("See what filled the node.", text.FromDesk("history", "", node))}
		return p
	}
	p.Evidence = append(p.Evidence, "On the node, "+incident.Summary+".")
	p.Remedy = []Act{do("See the whole of it, and have what grew write less.", text.Shell("kubectl", "plimsoll", "history", node, incident.ID))}
	if grown := blamedIn(incident); grown.Kind == api.OwnerPods && grown.Name == nameForAgent(pod) {
		p.Evidence = append(p.Evidence, "This pod is what grew. Its largest part was "+cmp.Or(grown.Detail, "not recorded")+".")
		p.Remedy = append(p.Remedy, do("Move those files to a claim, or give it a limit for ephemeral-storage. The kubelet can take two minutes to see a limit passed.", ""))
		return p
	}
	p.Remedy = append(p.Remedy,
		do("Free what is left of that. An eviction frees nothing in a hostPath or on the host.", text.FromDesk("du", "", node)),
		do("If this pod was a bystander, give it a request for ephemeral-storage. The kubelet takes pods that are within theirs last.", ""))
	return p
}

// blamedIn returns the owner that an incident's summary names, which is that of its first disk.
func blamedIn(incident api.Incident) api.Grown {
	if len(incident.Details.Disks) == 0 {
		return api.Grown{}
	}
	return incident.Details.Disks[0].Blamed()
}

// overItsLimit returns the evidence and the remedy for a pod that went over its own limit. The pod's limit is the sum
// of its containers' limits, so a container with none adds files and no allowance. That case gets a remedy of its own.
func overItsLimit(pod *corev1.Pod, lost api.LostPod) (evidence []string, _ []Act) {
	evidence = []string{"The kubelet of " + pod.Spec.NodeName + " ended it, because it went over a storage limit of its own."}
	if lost.Grew != "" {
		evidence = append(evidence, lost.Grew)
	}
	var limited, unlimited []string
	for _, c := range pod.Spec.Containers {
		if c.Resources.Limits.StorageEphemeral().IsZero() {
			unlimited = append(unlimited, c.Name)
		}
	}
	for _, c := range slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers) {
		if limit := c.Resources.Limits.StorageEphemeral(); !limit.IsZero() {
			limited = append(limited, c.Name+" "+limit.String())
		}
	}
	if strings.Contains(pod.Status.Message, "total limit of containers") && len(unlimited) > 0 {
		evidence = append(evidence, fmt.Sprintf("The pod's limit comes from the containers that have one: %s. The files of %s count against it too.",
			text.Some(limited, 5), text.Some(unlimited, 5)))
		return evidence, []Act{do("Give every container a limit for ephemeral-storage that fits what it writes, or give none of them one.", "")}
	}
	return evidence, []Act{do("Raise that limit, or have it write less. A container's log counts too. Other files can move to a claim.", "")}
}

// lossOf returns the incident in which a pod was evicted. It is zero if the node's agent cannot be asked, or has none.
func (q *Inquiry) lossOf(pod *corev1.Pod) (api.Incident, api.LostPod) {
	if q.History == nil {
		return api.Incident{}, api.LostPod{}
	}
	incident, err := q.History(pod)
	if err != nil {
		q.cannotCheck("What grew, which only the agent on " + pod.Spec.NodeName + " knows: " + err.Error() + ".")
	}
	for _, lost := range slices.Backward(incident.Details.Lost) {
		// A StatefulSet's earlier pod had the same name.
		if lost.Pod == nameForAgent(pod) && lost.Time.After(pod.CreationTimestamp.Time) {
			return incident, lost
		}
	}
	return api.Incident{}, api.LostPod{}
}
