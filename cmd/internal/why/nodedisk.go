package why

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/plimsoll-io/plimsoll/agent/api"
	"github.com/plimsoll-io/plimsoll/internal/text"
)

// This file looks at the storage that every pod has without a claim: its layers, logs and emptyDirs, on the node's own disks.

// nodeDisk returns what is wrong with that storage, for a pod whose containers have been started.
func (q *Inquiry) nodeDisk(pod *corev1.Pod) (problems []Problem) {
	if reply := q.ask(pod.Spec.NodeName, nameForAgent(pod)); reply != nil {
		problems = slices.Concat(nearLimit(reply.Report, pod), chosenByThePlan(reply.Report.Eviction, pod))
	}
	for _, p := range q.diskConditions(pod.Spec.NodeName) {
		// The message of FilesystemNearlyFull names the pod that holds or writes most.
		if strings.Contains(p.Quote.Words, "pod "+nameForAgent(pod)+" ") {
			p.Remedy = slices.Insert(p.Remedy, 0, seeItsFiles(pod))
		}
		problems = append(problems, p)
	}
	return problems
}

// nearLimit returns a problem if the agent reports that the pod, or a part of it such as an emptyDir, is near its
// storage limit.
func nearLimit(report *api.Report, pod *corev1.Pod) []Problem {
	i := slices.IndexFunc(report.NearLimits, func(near api.NearLimit) bool { return near.UID == string(pod.UID) })
	if i < 0 {
		return nil
	}
	near := report.NearLimits[i]
	use := fmt.Sprintf("The %s has used %s of its storage limit of %s", near.Of, text.Bytes(near.UsedBytes), text.Bytes(near.LimitBytes))
	if near.ForecastSeconds != nil && near.UsedBytes < near.LimitBytes {
		use += ", and reaches it in about " + text.Duration(time.Duration(math.Ceil(*near.ForecastSeconds))*time.Second)
	}
	if near.MostIn != near.Of {
		use += ". Most of it is in " + near.MostIn
	}
	p := Problem{
		Step: Fill, Realm: Storage, Evidence: []string{use + ".", "Past the limit the kubelet evicts the pod."},
		Remedy: []Act{seeItsFiles(pod), do("Have it write less, raise the limit, or move those files to a claim.", "")},
		Risk:   "A new limit makes a new pod, which starts without those files.",
	}
	if near.IsInMemory() {
		p.Evidence[1] = "At the limit its writes fail."
	}
	if strings.HasSuffix(near.Of, api.SharedMemory) {
		p.Remedy = []Act{do("Mount an emptyDir at /dev/shm, with medium: Memory and a larger sizeLimit. What it holds counts against the memory limit.", "")}
	}
	return []Problem{p}
}

// chosenByThePlan says so if the agent refuses a pod's writes, or has picked the pod to relieve the node's disk.
func chosenByThePlan(plan api.Eviction, pod *corev1.Pod) []Problem {
	var chosen string
	switch {
	case slices.Contains(plan.Capped, nameForAgent(pod)):
		chosen = "Plimsoll refuses its writes with \"no space left\", because it was filling a disk of " + pod.Spec.NodeName + ". That ends when the disk has room."
	case slices.Contains(plan.Victims, nameForAgent(pod)):
		chosen = "It is among the first pods to be evicted for want of disk on " + pod.Spec.NodeName + "."
	default:
		return nil
	}
	return []Problem{{
		Step: Fill, Since: plan.Since, Realm: Storage, Evidence: []string{chosen},
		Remedy: []Act{seeItsFiles(pod), do("Have it delete what it does not need, and write less.", "")},
	}}
}

func seeItsFiles(pod *corev1.Pod) Act {
	return do("See which of its files are large, and which grow.", text.Shell("kubectl", "plimsoll", "du", "pod/"+pod.Name, "-n", pod.Namespace))
}

// diskConditions returns the conditions that are raised on a node's own disks. They need no agent to be read.
func (q *Inquiry) diskConditions(name string) (problems []Problem) {
	node, _ := get(q, q.client.Nodes, name, "node "+name)
	if node == nil {
		return nil
	}
	// add takes the first of some conditions that is True, since they tell of the same trouble.
	add := func(step Step, evidence string, next Act, kinds ...api.ConditionType) {
		for _, kind := range kinds {
			if c := nodeCondition(node, corev1.NodeConditionType(kind)); c.Status == corev1.ConditionTrue {
				problems = append(problems, Problem{
					Step: step, Since: c.LastTransitionTime.Time, Realm: Storage, Evidence: []string{evidence},
					Quote: quoteFrom("The condition "+string(kind), c.Message), Remedy: []Act{next},
				})
				return
			}
		}
	}
	add(Run, "A disk of its node "+name+" has failed, or does not answer.",
		do("See which disk it is. If it does not recover, drain the node.", text.FromDesk("status", "", name)),
		api.FilesystemFaulted, api.FilesystemUnresponsive)
	add(Fill, "A disk of its node "+name+" is short of space, so pods may be evicted from there, or fail to start.",
		do("See what fills it, and what can be freed.", text.FromDesk("du", "", name)),
		api.FilesystemNearlyFull, api.ConditionType(corev1.NodeDiskPressure))
	return problems
}
