package why

import (
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
)

// cleanUpTakes is how long a healthy object may take to go, once its grace period is over.
const cleanUpTakes = 15 * time.Second

// terminating looks at a pod that has been deleted.
func (q *Inquiry) terminating(pod *corev1.Pod) finding {
	node := pod.Spec.NodeName
	// A pod's DeletionTimestamp is when its grace period ends, and not when it was deleted.
	due, grace := pod.DeletionTimestamp.Time, time.Duration(ptr.Deref(pod.DeletionGracePeriodSeconds, 0))*time.Second
	f := finding{summary: "was deleted " + q.ago(due.Add(-grace)) + " ago, and is still there", isWaiting: true}
	// The kubelet sets the grace period to zero once it has done its part.
	if grace == 0 {
		f.problems = q.finalizers("pod", pod.ObjectMeta)
		return f
	}
	f.problems = q.silentNodeOf(pod, Stop)
	if len(f.problems) > 0 {
		return f
	}
	if q.now.Before(due) && slices.ContainsFunc(statusesOf(pod), isRunning) {
		f.summary += fmt.Sprintf(": it has %s of its grace period left", due.Sub(q.now).Round(time.Second))
		return f
	}
	f.problems = q.agentProblems(node, nameForAgent(pod))
	if len(f.problems) > 0 || q.now.Before(due.Add(cleanUpTakes)) {
		return f
	}
	p := Problem{
		Step: Unmount, Since: due, Realm: Undecided, Quote: quoteEvent(q.eventsOf("Pod", pod.ObjectMeta).latestOf("FailedKillPod", "FailedPreStopHook", "ExceededGracePeriod")),
		Evidence: []string{"Its containers have ended, and the kubelet of " + node + " has not finished with it. Most often a volume will not unmount, which Kubernetes does not report."},
		Remedy:   []Act{{Do: "Read the kubelet's log for the pod's UID, " + string(pod.UID) + ".", Node: node}},
		Risk:     "Deleting the pod by force only hides it. What it has mounted stays mounted.",
	}
	if slices.ContainsFunc(statusesOf(pod), isRunning) {
		p.Step, p.Evidence = Stop, []string{"Its grace period is over, and the kubelet of " + node + " has not reported that its containers have ended."}
	}
	f.problems = []Problem{p}
	return f
}

// finalizers returns the problem of a deleted object that finalizers hold. It offers to remove one only from a pod that has ended,
// since that of a claim or a volume guards data.
func (q *Inquiry) finalizers(kind string, object metav1.ObjectMeta) []Problem {
	if len(object.Finalizers) == 0 || q.now.Sub(object.DeletionTimestamp.Time) < cleanUpTakes {
		return nil
	}
	p := Problem{
		Step: Delete, Since: object.DeletionTimestamp.Time, Realm: Storage,
		Evidence: []string{fmt.Sprintf("The %s %s waits for its finalizers to be taken off: %s.", kind, object.Name, strings.Join(object.Finalizers, ", "))},
		Remedy:   []Act{do("Check that the controller behind each finalizer runs, and read its log.", "")},
		Risk:     "Taking a finalizer off by hand skips the clean-up that it stands for.",
	}
	if kind != "claim" && kind != "volume" {
		p.Realm = NotStorage
	}
	if kind == "pod" {
		// The patch first tests the UID and the finalizer, so that it fails if the pod has been replaced or has
		// changed.
		patch := fmt.Sprintf(`[{"op":"test","path":"/metadata/uid","value":%q},{"op":"test","path":"/metadata/finalizers/0","value":%q},{"op":"remove","path":"/metadata/finalizers/0"}]`,
			object.UID, object.Finalizers[0])
		p.Remedy = append(p.Remedy, do("Only if that controller is gone for good, take off "+object.Finalizers[0]+".",
			kubectl("patch", kind, object.Namespace, object.Name, "--type=json", "-p", patch)))
	}
	return []Problem{p}
}
