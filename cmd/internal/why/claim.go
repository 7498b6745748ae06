package why

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/plimsoll-io/plimsoll/agent/cluster"
)

const claimProtection = "kubernetes.io/pvc-protection"

// usersOf returns every pod that names a claim, whatever its state.
func (q *Inquiry) usersOf(claim *corev1.PersistentVolumeClaim) (users []*corev1.Pod) {
	pods, listed := q.podsIn[claim.Namespace]
	if !listed {
		if list, err := q.client.Pods(claim.Namespace).List(q.ctx, fromCache); q.wasRead("The pods of the namespace "+claim.Namespace, err) {
			pods = list.Items
		}
		q.podsIn[claim.Namespace] = pods
	}
	for i := range pods {
		if slices.Contains(cluster.Claims(&pods[i]), claim.Name) {
			users = append(users, &pods[i])
		}
	}
	return users
}

// claim tells from a claim's own state which step it is at.
func (q *Inquiry) claim(claim *corev1.PersistentVolumeClaim) finding {
	return q.follow(claimName(claim), func() finding {
		switch {
		case claim.DeletionTimestamp != nil:
			return finding{summary: "was deleted " + q.ago(claim.DeletionTimestamp.Time) + " ago, and is still there", problems: q.holdersOf(claim), isWaiting: true}
		case claim.Status.Phase == corev1.ClaimLost:
			return finding{summary: "has lost its volume", problems: []Problem{{
				Step: Bind, Realm: Storage, Quote: quoteEvent(q.eventsOf("PersistentVolumeClaim", claim.ObjectMeta).latest(isComplaint)),
				Evidence: []string{"The " + volumeName(claim.Spec.VolumeName) + " is gone, or has been bound to another claim."},
				Remedy:   []Act{do("If the storage behind it still exists, make the PersistentVolume again with the same name and handle.", "")},
			}}}
		case claim.Status.Phase != corev1.ClaimBound:
			return q.unbound(claim)
		}
		return q.bound(claim)
	})
}

// bound looks at a bound claim through its pods. For a pod that is not ready, the pod's storage problems become the
// claim's. For one that is ready, the node's agent is asked about the volume. If no pod is left, the volume should be
// on no node.
func (q *Inquiry) bound(claim *corev1.PersistentVolumeClaim) finding {
	f := q.resizing(claim)
	var running, others []*corev1.Pod
	for _, pod := range q.usersOf(claim) {
		if isReady(pod) && pod.DeletionTimestamp == nil {
			running = append(running, pod)
		} else if !cluster.Finished(pod) || pod.DeletionTimestamp != nil {
			others = append(others, pod)
		}
	}
	for _, pod := range firstFew(q, others, "of its pods that are not ready") {
		found := q.pod(pod)
		sentence := "The " + podName(pod) + " " + found.summary + "."
		problems := slices.DeleteFunc(found.problems, isUnrelatedToClaim)
		f.problems = append(f.problems, because(sentence, problems)...)
		// The summary is empty if the inquiry came to this claim from that very pod (see follow).
		if len(problems) == 0 && found.summary != "" {
			q.note(sentence)
			f.isWaiting = f.isWaiting || len(found.problems) == 0
		}
	}
	for _, pod := range firstFew(q, running, "of its pods") {
		q.note("The " + podName(pod) + " has it on " + pod.Spec.NodeName + ", and is ready.")
		f.problems = slices.Concat(f.problems, q.agentProblems(pod.Spec.NodeName, claim.Spec.VolumeName), q.mountedClaimProblems(claim, pod, claim.Spec.VolumeName))
	}
	if len(running)+len(others) == 0 {
		q.note("No pod that has not ended names it.")
		released := q.released(claim.Spec.VolumeName)
		f.problems, f.isWaiting = append(f.problems, released.problems...), f.isWaiting || released.isWaiting
	} else if len(f.problems) == 0 {
		f.problems = q.stuckElsewhere(claim.Spec.VolumeName)
	}
	f.summary = "is bound to " + claim.Spec.VolumeName + f.summary
	if len(f.problems) > 0 {
		f.summary += ", and is in trouble"
	} else if !f.isWaiting {
		f.summary += ", and nothing was found wrong with it"
	}
	return f
}

// isUnrelatedToClaim reports whether a pod's problem should be left out of the answer for its claim. That is so if it
// is not one of storage, or if the pod has started and nothing points to storage. An undecided problem at another step
// stays, since a pod that waits for no known reason may be waiting for this claim.
func isUnrelatedToClaim(p Problem) bool {
	return p.Realm == NotStorage || p.Realm == Undecided && p.Step == Run
}

// holdersOf returns what keeps a deleted claim from going. Kubernetes leaves the finalizer claimProtection on it while
// any pod that has a node names it, even one that has ended.
func (q *Inquiry) holdersOf(claim *corev1.PersistentVolumeClaim) (problems []Problem) {
	holders := slices.DeleteFunc(q.usersOf(claim), func(pod *corev1.Pod) bool { return pod.Spec.NodeName == "" })
	if len(holders) == 0 || !slices.Contains(claim.Finalizers, claimProtection) {
		return q.finalizers("claim", claim.ObjectMeta)
	}
	for _, pod := range firstFew(q, holders, "pods that name it") {
		if pod.DeletionTimestamp != nil {
			found := q.pod(pod)
			problems = append(problems, because(fmt.Sprintf("The %s names it, and %s.", podName(pod), found.summary), found.problems)...)
			continue
		}
		p := Problem{
			Step: Delete, Since: claim.DeletionTimestamp.Time, Realm: Storage,
			Evidence: []string{fmt.Sprintf("The %s names it, and is %s. A claim stays for as long as such a pod exists.", podName(pod), pod.Status.Phase)},
			Risk:     "The deletion of a claim cannot be undone. Once it has gone, its volume's data goes too, unless the volume's reclaim policy is Retain.",
		}
		if claim.Spec.VolumeName != "" {
			p.Remedy = []Act{do("If the data is still wanted, keep the volume.",
				kubectl("patch", "pv", "", claim.Spec.VolumeName, "-p", `{"spec":{"persistentVolumeReclaimPolicy":"Retain"}}`))}
		}
		if cluster.Finished(pod) {
			p.Remedy = append(p.Remedy, do("Delete the pod, which has ended. Its logs go with it.", kubectl("delete", "pod", pod.Namespace, pod.Name)))
		} else {
			p.Remedy = append(p.Remedy, do("Stop the pod, once it no longer needs the data. A replacement cannot start on a claim that has been deleted.", ""))
		}
		problems = append(problems, p)
	}
	return problems
}
