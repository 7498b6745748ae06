package why

import (
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/fields"

	"github.com/plimsoll-io/plimsoll/agent/api"
	"github.com/plimsoll-io/plimsoll/agent/cluster"
	"github.com/plimsoll-io/plimsoll/internal/text"
)

// node finds what would hold a drain of a node, or be lost with its machine.
func (q *Inquiry) node(node *corev1.Node) finding {
	// A read that fails adds to q.unchecked. A node is not called safe to remove unless all of these reads worked.
	uncheckedBefore := len(q.unchecked)
	f := finding{problems: q.silence(node)}
	isSilent, pods := len(f.problems) > 0, q.podsToDrain(node)
	attachments := q.attachmentsThat(func(a *storagev1.VolumeAttachment) bool { return a.Spec.NodeName == node.Name })
	localData, budgets := q.localData(node), q.budgetsOver(pods)
	wasAllRead := len(q.unchecked) == uncheckedBefore
	if !isSilent {
		f.problems = slices.Concat(q.holdsOnPods(pods, budgets), q.holdsOnVolumes(node, attachments), q.raisedConditions(node))
	}
	f.problems = append(f.problems, localData...)
	if node.DeletionTimestamp != nil && len(f.problems)+len(pods)+len(attachments) == 0 {
		f.problems = q.finalizers("node", node.ObjectMeta)
	}
	var names, attached []string
	for _, pod := range pods {
		names = append(names, nameForAgent(pod))
	}
	for _, a := range attachments {
		attached = append(attached, pvOf(a))
	}
	for what, list := range map[string][]string{"Pods that a drain has to move": names, "Volumes that are attached": attached} {
		if len(list) > 0 {
			q.note(what + ": " + text.Some(list, 5) + ".")
		}
	}

	switch leaving := cluster.Leaving(node); {
	case isSilent:
		f.summary = "does not report, and cannot be drained"
	case len(f.problems) > 0:
		f.summary = "cannot safely be removed yet"
	case !wasAllRead:
		f.summary, f.isWaiting = "has nothing wrong that could be seen, but not all could be read, so it is not known to be safe to remove", true
	case len(pods)+len(attachments) == 0:
		f.summary = "can be removed: it has no pod to move, no volume attached and no data of its own"
	case leaving != "":
		f.summary, f.isWaiting = "is "+leaving+", and nothing holds its drain, but it cannot be removed until its pods and volumes have gone", true
	default:
		f.summary = "can be drained, and removed after that: nothing would hold the drain"
	}
	if flags := q.drainFlags(pods); len(flags) > 0 && len(f.problems) == 0 {
		f.summary += ". kubectl drain refuses without " + strings.Join(flags, " and ") + ", since something may be lost"
	}
	// Two of the notes were added in a map's order, which differs from run to run.
	slices.Sort(q.seen)
	return f
}

// podsToDrain returns the node's pods, except for static pods and those of DaemonSets, which a drain leaves in place.
func (q *Inquiry) podsToDrain(node *corev1.Node) (pods []*corev1.Pod) {
	options := fromCache
	options.FieldSelector = fields.OneTermEqualSelector("spec.nodeName", node.Name).String()
	list, err := q.client.Pods("").List(q.ctx, options)
	if !q.wasRead("The node's pods", err) {
		return nil
	}
	for i := range list.Items {
		pod := &list.Items[i]
		if _, isStatic := pod.Annotations[corev1.MirrorPodAnnotationKey]; isStatic || controllerOf(pod).Kind == "DaemonSet" {
			continue
		}
		pods = append(pods, pod)
	}
	return pods
}

// drainFlags returns the flags without which kubectl drain refuses some of the pods, and notes those pods.
func (q *Inquiry) drainFlags(pods []*corev1.Pod) (flags []string) {
	var bare, withScratch []string
	for _, pod := range pods {
		if cluster.Finished(pod) || pod.DeletionTimestamp != nil {
			continue
		}
		if controllerOf(pod).Kind == "" {
			bare = append(bare, nameForAgent(pod))
		}
		if slices.ContainsFunc(pod.Spec.Volumes, func(v corev1.Volume) bool { return v.EmptyDir != nil }) {
			withScratch = append(withScratch, nameForAgent(pod))
		}
	}
	if len(bare) > 0 {
		flags = append(flags, "--force")
		q.note("Pods that nothing makes again, which kubectl drain refuses without --force: " + text.Some(bare, 5) + ".")
	}
	if len(withScratch) > 0 {
		flags = append(flags, "--delete-emptydir-data")
		q.note("Pods whose emptyDirs would be lost, which kubectl drain refuses without --delete-emptydir-data: " + text.Some(withScratch, 5) + ".")
	}
	return flags
}

// holdsOnPods returns what would keep a drain from moving the pods: a termination that is stuck, or a disruption
// budget.
func (q *Inquiry) holdsOnPods(pods []*corev1.Pod, budgetsIn map[string][]policyv1.PodDisruptionBudget) (problems []Problem) {
	for _, pod := range pods {
		if pod.DeletionTimestamp != nil {
			found := q.pod(pod)
			problems = append(problems, because("The "+podName(pod)+" "+found.summary+".", found.problems)...)
		} else if pod.Status.Phase == corev1.PodRunning {
			problems = append(problems, heldByBudget(pod, budgetsIn[pod.Namespace])...)
		}
	}
	return problems
}

// holdsOnVolumes returns what keeps volumes attached to a node. It looks at those whose detach has been asked for and, on a node
// that is leaving, at all of them.
func (q *Inquiry) holdsOnVolumes(node *corev1.Node, attachments []*storagev1.VolumeAttachment) (problems []Problem) {
	isLeaving := cluster.Leaving(node) != ""
	for _, a := range attachments {
		if a.DeletionTimestamp != nil || isLeaving {
			problems = append(problems, q.detaching(a)...)
		}
	}
	return problems
}

// raisedConditions passes on what the kubelet and the agent say of the node's storage.
func (q *Inquiry) raisedConditions(node *corev1.Node) (problems []Problem) {
	for _, c := range node.Status.Conditions {
		isOfStorage := c.Type == corev1.NodeDiskPressure || slices.Contains(api.ConditionTypes(), api.ConditionType(c.Type))
		switch kind := api.ConditionType(c.Type); {
		case kind == api.VolumeUnmountStuck && c.Status == corev1.ConditionTrue:
			problems = append(problems, Problem{
				Step: Unmount, Since: c.LastTransitionTime.Time, Realm: Storage, Quote: quoteFrom("The condition "+string(c.Type), c.Message),
				Remedy: []Act{do("See each stuck volume, and the question to ask of it.", text.FromDesk("status", "", node.Name))},
			})
		case kind == api.VolumeUnresponsive && c.Status == corev1.ConditionTrue:
			problems = append(problems, Problem{
				Step: Drain, Since: c.LastTransitionTime.Time, Realm: Storage, Quote: quoteFrom("The condition "+string(c.Type), c.Message),
				Evidence: []string{"A volume does not answer. That can keep its pods from ending, and lose what they have yet to write."},
				Remedy:   []Act{do("See each such volume, and the question to ask of it.", text.FromDesk("status", "", node.Name))},
			})
		case isOfStorage && c.Status == corev1.ConditionTrue, c.Type == corev1.NodeReady && c.Status == corev1.ConditionFalse:
			q.note(fmt.Sprintf("%s has been %s for %s: %s", c.Type, c.Status, q.ago(c.LastTransitionTime.Time), c.Message))
		}
	}
	return problems
}

// localData returns a problem if some claims have their only copy on the node, as local volumes do.
func (q *Inquiry) localData(node *corev1.Node) []Problem {
	list, err := q.client.PersistentVolumes.List(q.ctx, fromCache)
	if !q.wasRead("The volumes whose data may be on this node alone", err) {
		return nil
	}
	var claims []string
	for _, pv := range list.Items {
		if cluster.IsOnlyOn(&pv, node) {
			claims = append(claims, pv.Spec.ClaimRef.Namespace+"/"+pv.Spec.ClaimRef.Name)
		}
	}
	if len(claims) == 0 {
		return nil
	}
	return []Problem{{
		Step: Drain, Realm: Storage, Evidence: []string{"The data of these claims is on this node alone, so their pods can run nowhere else: " + text.Some(claims, 10) + "."},
		Remedy: []Act{do("Move that data, or make sure that its owners can rebuild it, and then delete the claims.", "")},
		Risk:   "It is lost with the machine. A drain does not wait for it.",
	}}
}
