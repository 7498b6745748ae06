package why

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/utils/ptr"

	"github.com/plimsoll-io/plimsoll/agent/cluster"
)

// bindingTakes is how long the controller may take to bind a volume that suits a claim. It looks every 15 s.
const bindingTakes = 20 * time.Second

const (
	// askedProvisioner is the annotation by which the controller hands a claim to a provisioner.
	askedProvisioner = "volume.kubernetes.io/storage-provisioner"
	// noProvisioner is that of a class whose volumes are made by hand.
	noProvisioner = "kubernetes.io/no-provisioner"
)

func classOf(claim *corev1.PersistentVolumeClaim) string {
	return cmp.Or(claim.Annotations[corev1.BetaStorageClassAnnotation], ptr.Deref(claim.Spec.StorageClassName, ""))
}

// unbound looks at a claim that has no volume yet. It can get one in four ways, and each has its own problems: it waits
// for its first pod to be scheduled, a provisioner makes a volume, it names a volume, or it is matched with one that
// exists. A complaint is a Warning Event on the claim.
func (q *Inquiry) unbound(claim *corev1.PersistentVolumeClaim) finding {
	since, className := claim.CreationTimestamp.Time, classOf(claim)
	f := finding{summary: "has had no volume for " + q.ago(since), isWaiting: true}
	list := q.eventsOf("PersistentVolumeClaim", claim.ObjectMeta)
	complaint, lastEvent := list.latest(isComplaint), list.latest(func(e corev1.Event) bool { return !isPlimsolls(e) })
	p := Problem{Step: Bind, Since: since, Realm: Storage, Quote: cmp.Or(quoteEvent(complaint), quoteEvent(lastEvent))}
	var class *storagev1.StorageClass
	var classIsAbsent bool
	if className != "" {
		class, classIsAbsent = get(q, q.client.StorageClasses, className, "storage class "+className)
	}
	provisioner := claim.Annotations[askedProvisioner]
	classBindsLate := class != nil && ptr.Deref(class.VolumeBindingMode, "") == storagev1.VolumeBindingWaitForFirstConsumer
	waitsForAPod := lastEvent.Reason == "WaitForFirstConsumer" || lastEvent.Reason == "WaitForPodScheduled" || classBindsLate

	switch {
	case claim.Spec.VolumeName == "" && waitsForAPod && provisioner == "" && complaint.Message == "":
		f.problems = q.firstConsumer(claim, class)
		f.summary += ": its class makes it wait until a pod of it is scheduled"
		return f
	case claim.Spec.VolumeName == "" && provisioner != "":
		if complaint.Message == "" && !q.isOverdue(since) {
			return f
		}
		p.Step, p.Evidence = Provision, []string{"The provisioner " + provisioner + " has been asked for a volume, and has not made one."}
		p.Remedy = []Act{do("Mend what these words name. The log of the provisioner has more, and it tries again by itself.", "")}
		if complaint.Message == "" {
			p.Remedy = []Act{do("Check that the controller of "+provisioner+" is installed under that name and runs, and read its log.", "")}
		}
	case complaint.Message == "" && q.now.Sub(since) < bindingTakes:
		return f
	case claim.Spec.VolumeName != "":
		q.addNamedVolume(claim, &p)
	default:
		p.Evidence, p.Remedy = withoutProvisioner(claim, className, classIsAbsent)
		p.Evidence = append(p.Evidence, q.nearMisses(claim)...)
	}
	f.problems = []Problem{p}
	return f
}

// withoutProvisioner returns the evidence and the remedy for a claim that no provisioner has been asked to serve.
func withoutProvisioner(claim *corev1.PersistentVolumeClaim, className string, classIsAbsent bool) (evidence []string, _ []Act) {
	const orStatic = ", or make a PersistentVolume suit the claim."
	switch {
	case classIsAbsent:
		return []string{"Its storage class " + className + " does not exist."}, []Act{do("Create that class"+orStatic+" A claim's class cannot be changed, so for another make the claim again.", "")}
	case claim.Spec.StorageClassName == nil && className == "":
		return []string{"It names no storage class, and the cluster has no default one."}, []Act{do("Make a storage class the default"+orStatic, "")}
	}
	return []string{"Nothing has been asked to make a volume for it, so it needs one that exists already."}, []Act{do("Create a PersistentVolume that suits the claim, or make one suit it.", "")}
}

// firstConsumer is for a claim that is bound only once a pod of it is scheduled (WaitForFirstConsumer). It returns what
// keeps those pods from being scheduled. class may be nil.
func (q *Inquiry) firstConsumer(claim *corev1.PersistentVolumeClaim, class *storagev1.StorageClass) (problems []Problem) {
	users := slices.DeleteFunc(q.usersOf(claim), cluster.Finished)
	if len(users) == 0 {
		q.note("No pod names it.")
	}
	for _, pod := range firstFew(q, users, "of its pods") {
		scheduled := conditionOf(pod, corev1.PodScheduled)
		p := Problem{Step: Bind, Since: pod.CreationTimestamp.Time, Realm: Storage, Quote: quoteFrom("The scheduler", scheduled.Message)}
		switch {
		case pod.Spec.NodeName != "":
			p.Evidence = []string{"The " + podName(pod) + " was given its node by nodeName. That passes the scheduler by, which is what binds such a claim."}
			p.Remedy = []Act{do("Make the pod again with a nodeSelector on kubernetes.io/hostname in place of nodeName.", "")}
		case strings.Contains(scheduled.Message, "persistent volumes to bind"):
			p.Evidence = append([]string{"No node that could run the " + podName(pod) + " has a volume that suits the claim."}, q.nearMisses(claim)...)
			p.Remedy = []Act{do("Create a PersistentVolume that suits the claim, within reach of such a node.", "")}
			if class != nil && class.Provisioner != noProvisioner {
				p.Remedy = []Act{do("Check the allowedTopologies of the class "+class.Name+", and that "+class.Provisioner+" runs on such a node.", "")}
			}
		default:
			found := q.pod(pod)
			problems = append(problems, because("The "+podName(pod)+" "+found.summary+".", found.problems)...)
			continue
		}
		problems = append(problems, p)
	}
	return problems
}

// addNamedVolume is for a claim that asks for one volume by name.
func (q *Inquiry) addNamedVolume(claim *corev1.PersistentVolumeClaim, p *Problem) {
	name := claim.Spec.VolumeName
	pv, isAbsent := get(q, q.client.PersistentVolumes, name, volumeName(name))
	p.Evidence, p.Remedy = []string{"It asks for the " + volumeName(name) + "."}, []Act{do("Make the volume and the claim agree.", "")}
	switch {
	case isAbsent:
		p.Evidence, p.Remedy = []string{"It asks for the " + volumeName(name) + ", which does not exist."}, []Act{do("Create that volume, or make the claim again without volumeName.", "")}
	case pv != nil && mismatch(pv, claim) != "":
		p.Evidence = []string{"It asks for the " + volumeName(name) + ", which " + mismatch(pv, claim) + "."}
		// A retained volume still refers to its deleted claim, and binds to no other until that is changed. The patch
		// tests the phase first, so that it cannot take a volume that has been bound meanwhile.
		ref := pv.Spec.ClaimRef
		isRetained := pv.Spec.PersistentVolumeReclaimPolicy == corev1.PersistentVolumeReclaimRetain
		if pv.Status.Phase == corev1.VolumeReleased && ref != nil && isRetained {
			patch := fmt.Sprintf(`[{"op":"test","path":"/status/phase","value":"Released"},{"op":"replace","path":"/spec/claimRef","value":{"namespace":%q,"name":%q}}]`, claim.Namespace, claim.Name)
			p.Remedy = []Act{do("Hand the volume to this claim.", kubectl("patch", "pv", "", name, "--type=json", "-p", patch))}
			p.Risk = "The claim gets the data that " + ref.Namespace + "/" + ref.Name + " left there."
		}
	}
}
