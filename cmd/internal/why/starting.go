package why

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/plimsoll-io/plimsoll/agent/api"
)

// stepOfEvent has the reasons of the Events that tell how far a pod's start has come.
var stepOfEvent = map[string]Step{
	"FailedAttachVolume": Attach, "FailedMount": Mount, "FailedMapVolume": Mount, "FileSystemResizeFailed": Mount, "FailedMountOnFilesystemMismatch": Mount,
	"NetworkNotReady": Start, "FailedCreatePodSandBox": Start, "FailedCreatePodContainer": Start, "Failed": Start, "FailedSync": Start, "Pulling": Start,
}

// starting looks at a pod that has a node, and none of whose containers has been tried yet.
func (q *Inquiry) starting(pod *corev1.Pod) finding {
	node, since := pod.Spec.NodeName, cmp.Or(conditionOf(pod, corev1.PodScheduled).LastTransitionTime.Time, pod.CreationTimestamp.Time)
	f := finding{summary: fmt.Sprintf("has waited %s to start on %s", q.ago(since), node), isWaiting: true}
	e := lastObstacle(q.eventsOf("Pod", pod.ObjectMeta))
	p := Problem{Step: cmp.Or(stepOfEvent[e.Reason], Start), Since: since, Realm: Storage, Quote: quoteEvent(e)}
	if stepOfEvent[e.Reason] == Start {
		// The volumes need no look. The kubelet mounts them before it makes the sandbox or pulls an image, so they are there already.
		// With NetworkNotReady it has not tried them at all.
		p.Realm = realmOf(e.Message)
		if isComplaint(e) || q.isOverdue(since) {
			f.problems = []Problem{withRemedy(p, pod)}
		}
		return f
	}

	claims, problems := q.boundClaimsOf(pod)
	for _, claim := range claims {
		problems = append(problems, q.attaching(claim, pod)...)
	}
	if len(problems) == 0 {
		problems = q.agentProblems(node, nameForAgent(pod))
	}
	for i, found := range problems {
		problems[i].Since = cmp.Or(found.Since, since)
		// The agent passes on the kubelet's error, mostly with a general remedy. withRemedy gives a specific one if it knows the words.
		if found.Cause == api.CauseMountFailing {
			problems[i] = withRemedy(problems[i], pod)
		}
	}
	switch {
	case len(problems) > 0:
		f.problems = problems
	case e.Message != "":
		f.problems = []Problem{withRemedy(p, pod)}
	case q.isOverdue(since):
		p.Realm, p.Evidence = Undecided, []string{"Kubernetes has no Event that says why. Events are kept for an hour."}
		p.Remedy = []Act{{Do: "Read the kubelet's log for this pod.", Node: node}}
		f.problems = []Problem{p}
	}
	return f
}

// lastObstacle returns the latest Event that says why a pod has not started. It passes over those that are only a side
// effect of another, or that a later success has overtaken.
func lastObstacle(list events) corev1.Event {
	networkIsDown := list.latestOf("NetworkNotReady").Message != ""
	return list.latest(func(e corev1.Event) bool {
		switch {
		case stepOfEvent[e.Reason] == "":
			return false
		case strings.Contains(e.Message, "not registered") && networkIsDown:
			// With no network the kubelet does not watch the pod's Secrets and ConfigMaps, and fails to mount them as
			// "not registered". The network is the real obstacle.
			return false
		case strings.HasPrefix(e.Message, "Unable to attach or mount"):
			// This is the kubelet's general timeout. It counts only if no Event has the error of a particular volume.
			return !slices.ContainsFunc(list, func(o corev1.Event) bool { return strings.Contains(o.Message, "for volume") && isComplaint(o) })
		case e.Reason == "FailedAttachVolume":
			// The message quotes the volume, as in `AttachVolume.Attach failed for volume "pv-1" : ...`. The two added
			// quotes keep the index in range if it does not.
			volume := strings.Split(e.Message+`""`, `"`)[1]
			return !slices.ContainsFunc(list, func(o corev1.Event) bool {
				return o.Reason == "SuccessfulAttachVolume" && strings.Contains(o.Message, `"`+volume+`"`) && !timeOf(o).Before(timeOf(e))
			})
		}
		return true
	})
}
