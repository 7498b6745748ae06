package why

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	nodeaffinity "k8s.io/component-helpers/scheduling/corev1"

	"github.com/plimsoll-io/plimsoll/agent/api"
	"github.com/plimsoll-io/plimsoll/agent/cluster"
	"github.com/plimsoll-io/plimsoll/internal/text"
)

// storageWords matches the scheduler's reasons that have to do with storage.
var storageWords = regexp.MustCompile(`(?i)volume|storage|disk|\bpvc`)

// unscheduled looks at a pod that has no node.
func (q *Inquiry) unscheduled(pod *corev1.Pod) finding {
	since, scheduled := pod.CreationTimestamp.Time, conditionOf(pod, corev1.PodScheduled)
	f := finding{summary: "has had no node for " + q.ago(since), isWaiting: true}
	p := Problem{Step: Schedule, Since: since, Realm: NotStorage, Quote: quoteFrom("The scheduler", scheduled.Message)}
	claims, problems := q.boundClaimsOf(pod)
	switch {
	case len(problems) > 0:
		f.problems = problems
	case scheduled.Message == "" && !q.isOverdue(since):
		// The scheduler has yet to get to it.
	case scheduled.Message == "":
		p.Evidence = []string{"The scheduler " + pod.Spec.SchedulerName + " has said nothing of it."}
		p.Realm, p.Remedy = Undecided, []Act{do("Check that this scheduler runs.", "")}
		f.problems = []Problem{p}
	case strings.Contains(scheduled.Message, "unbound immediate") && !q.isOverdue(since):
		// The scheduler waits for claims to be bound. No problem was found with them, so they are given time.
	case storageWords.MatchString(scheduled.Message):
		p.Realm = Storage
		if strings.Contains(scheduled.Message, api.Taint) {
			p.Evidence = []string{"Plimsoll has evicted a pod for want of disk, and keeps new ones off that node until it has been clear for 5 min."}
			p.Remedy = []Act{do("See who filled the disk, and mend that meanwhile.", "kubectl plimsoll history -A --since 24h")}
		}
		for _, claim := range claims {
			q.addLimitsOf(claim, pod, &p)
		}
		f.problems = []Problem{withRemedy(p, pod)}
	default:
		f.problems = []Problem{p}
	}
	return f
}

// boundClaimsOf returns the claims of a pod that are bound, and the problems of those that are missing, unbound or
// deleted.
func (q *Inquiry) boundClaimsOf(pod *corev1.Pod) (claims []*corev1.PersistentVolumeClaim, problems []Problem) {
	for _, name := range cluster.Claims(pod) {
		claim, isAbsent := get(q, q.client.PersistentVolumeClaims(pod.Namespace), name, "claim "+name)
		switch {
		case isAbsent:
			problems = append(problems, Problem{
				Step: Bind, Since: pod.CreationTimestamp.Time, Realm: Storage,
				Evidence: []string{fmt.Sprintf("It names the claim %s, which does not exist in the namespace %s.", name, pod.Namespace)},
				Quote:    quoteEvent(q.eventsOf("Pod", pod.ObjectMeta).latestOf("FailedBinding")),
				Remedy:   []Act{do("Create the claim, or mend its name in the pod. A StatefulSet makes it anew once the pod is deleted.", "")},
			})
		case claim == nil:
			// It could not be read, which get has noted as unchecked.
		case claim.DeletionTimestamp != nil || claim.Status.Phase != corev1.ClaimBound:
			found := q.claim(claim)
			need := fmt.Sprintf("It needs the %s, which %s.", claimName(claim), found.summary)
			problems = append(problems, because(need, found.problems)...)
			if len(found.problems) == 0 {
				q.note(need)
			}
		default:
			claims = append(claims, claim)
		}
	}
	return claims, problems
}

// addLimitsOf adds to a problem of scheduling the ways in which a bound claim narrows where its pod can run.
func (q *Inquiry) addLimitsOf(claim *corev1.PersistentVolumeClaim, pod *corev1.Pod, p *Problem) {
	if slices.Contains(claim.Spec.AccessModes, corev1.ReadWriteOncePod) {
		for _, other := range q.usersOf(claim) {
			if other.UID != pod.UID && other.Spec.NodeName != "" && !cluster.Finished(other) {
				p.Evidence = append(p.Evidence, fmt.Sprintf("The %s is for one pod at a time, and the %s has it.", claimName(claim), podName(other)))
			}
		}
	}
	pv, _ := get(q, q.client.PersistentVolumes, claim.Spec.VolumeName, volumeName(claim.Spec.VolumeName))
	if pv == nil || pv.Spec.NodeAffinity == nil || pv.Spec.NodeAffinity.Required == nil {
		return
	}
	reach := fmt.Sprintf("The %s can be reached only from nodes with %s.", claimName(claim), describeSelector(pv.Spec.NodeAffinity.Required))
	nodes, err := q.client.Nodes.List(q.ctx, fromCache)
	if !q.wasRead("The nodes", err) {
		p.Evidence = append(p.Evidence, reach)
		return
	}
	var within []string
	for _, node := range nodes.Items {
		if matches, _ := nodeaffinity.MatchNodeSelectorTerms(&node, pv.Spec.NodeAffinity.Required); matches {
			within = append(within, node.Name+remarksOn(&node))
		}
	}
	if len(within) == 0 {
		p.Evidence = append(p.Evidence, reach+" There is no such node.")
		p.Remedy = append(p.Remedy, do("Add such a node, or bring the old one back. The volume's data is nowhere else.", ""))
	} else {
		p.Evidence = append(p.Evidence, reach+" Those are: "+text.Some(within, maxFollowed)+".")
		p.Remedy = append(p.Remedy, do("Let the pod run on one of those nodes: make room there, uncordon it, or loosen the pod's own selectors.", ""))
	}
}

func describeSelector(selector *corev1.NodeSelector) string {
	var terms []string
	for _, term := range selector.NodeSelectorTerms {
		var all []string
		for _, r := range slices.Concat(term.MatchExpressions, term.MatchFields) {
			all = append(all, fmt.Sprintf("%s %s (%s)", r.Key, strings.ToLower(string(r.Operator)), strings.Join(r.Values, ", ")))
		}
		terms = append(terms, strings.Join(all, " and "))
	}
	return strings.Join(terms, ", or ")
}

func remarksOn(node *corev1.Node) string {
	switch {
	case nodeCondition(node, corev1.NodeReady).Status != corev1.ConditionTrue:
		return " (not Ready)"
	case node.Spec.Unschedulable:
		return " (cordoned)"
	}
	return ""
}

// controllerOf returns the zero reference for a pod that has no controller.
func controllerOf(pod *corev1.Pod) metav1.OwnerReference {
	if owner := metav1.GetControllerOf(pod); owner != nil {
		return *owner
	}
	return metav1.OwnerReference{}
}
