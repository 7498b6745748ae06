package why

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/plimsoll-io/plimsoll/agent/cluster"
)

// pod tells from a pod's own state which step it is at.
func (q *Inquiry) pod(pod *corev1.Pod) finding {
	return q.follow(podName(pod), func() finding {
		switch {
		case pod.DeletionTimestamp != nil:
			return q.terminating(pod)
		case pod.Status.Phase == corev1.PodSucceeded:
			return finding{summary: "has completed"}
		case pod.Status.Phase == corev1.PodFailed:
			return finding{summary: "has failed", problems: q.failed(pod)}
		case pod.Spec.NodeName == "":
			return q.unscheduled(pod)
		}
		if silent := q.silentNodeOf(pod, Run); len(silent) > 0 {
			return finding{summary: "is on a node that does not report", problems: silent}
		}
		if problems := q.failingContainers(pod); len(problems) > 0 {
			if slices.ContainsFunc(problems, func(p Problem) bool { return p.Realm != NotStorage }) {
				problems = append(problems, q.nodeDisk(pod)...)
			}
			return finding{summary: "cannot run its containers", problems: problems}
		}
		if pod.Status.Phase == corev1.PodPending && !slices.ContainsFunc(statusesOf(pod), isRunning) {
			return q.starting(pod)
		}
		if problems := q.betweenCrashes(pod); len(problems) > 0 {
			return finding{summary: "has just been restarted, and keeps ending", problems: append(problems, q.nodeDisk(pod)...)}
		}
		return q.running(pod)
	})
}

// nameForAgent returns the name by which an agent is asked about a pod.
func nameForAgent(pod *corev1.Pod) string { return pod.Namespace + "/" + pod.Name }

func conditionOf(pod *corev1.Pod, kind corev1.PodConditionType) corev1.PodCondition {
	if i := slices.IndexFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool { return c.Type == kind }); i >= 0 {
		return pod.Status.Conditions[i]
	}
	return corev1.PodCondition{}
}

func isReady(pod *corev1.Pod) bool {
	return conditionOf(pod, corev1.PodReady).Status == corev1.ConditionTrue
}

// running looks at a pod that has its volumes, and none of whose containers is failing.
func (q *Inquiry) running(pod *corev1.Pod) finding {
	list := q.eventsOf("Pod", pod.ObjectMeta)
	f := finding{summary: "is running and ready on " + pod.Spec.NodeName, problems: slices.Concat(q.volumesInUse(pod), q.absentSubPaths(pod))}
	// A mount can fail after the pod has started, since the kubelet refreshes Secrets and tokens, and grows volumes. It
	// repeats the Event while that lasts. One from before the last start, or that is not repeated, is about the past.
	e := list.latestOf("FailedMount", "FileSystemResizeFailed")
	isStillFailing := timeOf(e).After(lastStart(pod)) && q.now.Sub(timeOf(e)) < complaintLasts
	if len(f.problems) == 0 && isStillFailing {
		f.problems = []Problem{withRemedy(Problem{Step: Mount, Realm: Storage, Quote: quoteEvent(e)}, pod)}
	}
	hasBadVolume := len(f.problems) > 0
	onNodeDisk := q.nodeDisk(pod)
	f.problems = slices.Concat(f.problems, onNodeDisk, q.slowDisks(pod))
	switch {
	case !isReady(pod):
		ready := conditionOf(pod, corev1.PodReady)
		since := cmp.Or(ready.LastTransitionTime.Time, pod.CreationTimestamp.Time)
		f.summary, f.isWaiting = fmt.Sprintf("is running on %s, and has not been ready for %s", pod.Spec.NodeName, q.ago(since)), true
		if complaint := list.latestOf("Unhealthy"); !hasBadVolume && (complaint.Message != "" || q.isOverdue(since)) {
			f.problems = append(f.problems, q.unready(pod, since, cmp.Or(quoteEvent(complaint), quoteFrom("Its status", ready.Message))))
		}
	case hasBadVolume:
		f.summary += ", and a volume of it is in trouble"
	case len(onNodeDisk) > 0:
		f.summary += ", and its storage on the node is in trouble"
	case len(f.problems) > 0:
		f.summary += ", and waits for a slow disk"
	default:
		f.summary += ", and nothing was found wrong with its storage"
	}
	return f
}

// complaintLasts is how long a Warning Event is taken to be still true. For something that keeps failing, the kubelet
// repeats its Event sooner than that.
const complaintLasts = 6 * time.Minute

func lastStart(pod *corev1.Pod) (last time.Time) {
	for _, c := range statusesOf(pod) {
		if running := c.State.Running; running != nil && running.StartedAt.After(last) {
			last = running.StartedAt.Time
		}
	}
	return last
}

// volumesInUse returns what is wrong with the volumes that a pod has mounted.
func (q *Inquiry) volumesInUse(pod *corev1.Pod) []Problem {
	problems := q.agentProblems(pod.Spec.NodeName, nameForAgent(pod))
	for _, name := range cluster.Claims(pod) {
		claim, _ := get(q, q.client.PersistentVolumeClaims(pod.Namespace), name, "claim "+name)
		if claim == nil {
			continue
		}
		if claim.DeletionTimestamp != nil {
			q.note(fmt.Sprintf("Its %s has been deleted, and goes when its pods do.", claimName(claim)))
		}
		problems = slices.Concat(problems, q.resizing(claim).problems, q.mountedClaimProblems(claim, pod, nameForAgent(pod)))
	}
	return problems
}

func (q *Inquiry) failed(pod *corev1.Pod) []Problem {
	if diskEvictionWords.MatchString(pod.Status.Message) {
		return []Problem{q.evicted(pod)}
	}
	if problems := q.failingContainers(pod); pod.Status.Message == "" && len(problems) > 0 {
		return problems
	}
	return []Problem{{Step: Run, Realm: NotStorage, Quote: statusOf(pod)}}
}

func statusOf(pod *corev1.Pod) Quote {
	return quoteFrom("Its status, "+pod.Status.Reason, pod.Status.Message)
}
