package why

import (
	"cmp"
	"fmt"

	corev1 "k8s.io/api/core/v1"
)

// volume tells from a PersistentVolume's own state which step it is at.
func (q *Inquiry) volume(pv *corev1.PersistentVolume) finding {
	if ref := pv.Spec.ClaimRef; ref != nil && pv.Status.Phase == corev1.VolumeBound {
		claim, isAbsent := get(q, q.client.PersistentVolumeClaims(ref.Namespace), ref.Name, "claim "+ref.Namespace+"/"+ref.Name)
		if claim != nil {
			return q.boundVolume(pv, claim)
		} else if !isAbsent {
			return finding{summary: "is bound to a claim that could not be read", isWaiting: true}
		}
	}
	f := q.released(pv.Name)
	f.summary = "is " + string(pv.Status.Phase)
	// The volume has no claim any more. It should go if it was deleted, or was released and is not to be retained.
	isRetained := pv.Spec.PersistentVolumeReclaimPolicy == corev1.PersistentVolumeReclaimRetain
	isToGo := pv.DeletionTimestamp != nil || pv.Status.Phase == corev1.VolumeReleased && !isRetained
	if !isToGo && pv.Status.Phase != corev1.VolumeFailed {
		if pv.Status.Phase == corev1.VolumeReleased {
			q.note("Its claim has gone, and its policy Retain keeps its data. No claim can be bound to it until its claimRef is changed.")
		}
		return f
	}
	f.summary, f.isWaiting = f.summary+", and has yet to be deleted", true
	if pv.DeletionTimestamp != nil {
		f.summary = "was deleted " + q.ago(pv.DeletionTimestamp.Time) + " ago, and is still there"
	}
	since := cmp.Or(pv.DeletionTimestamp, pv.Status.LastPhaseTransitionTime, &pv.CreationTimestamp).Time
	words := cmp.Or(quoteFrom("Its status", pv.Status.Message), quoteEvent(q.eventsOf("PersistentVolume", pv.ObjectMeta).latest(isComplaint)))
	switch {
	case len(f.problems) > 0:
		// It is still on a node, which explains why it has not been deleted.
	case words.Words == "" && q.now.Sub(since) < bindingTakes:
		// The controller that binds volumes also reclaims them, and may not have come to this one yet.
	case pv.DeletionTimestamp != nil:
		f.problems = q.finalizers("volume", pv.ObjectMeta)
		for i := range f.problems {
			f.problems[i].Quote = words
		}
	case words.Words != "" || q.isOverdue(since):
		f.problems = []Problem{{
			Step: Delete, Since: since, Realm: Storage, Quote: words, Evidence: []string{"Its provisioner has not deleted the storage behind it."},
			Remedy: []Act{do("Check that the provisioner runs, and read its log.", "")}, Risk: "Deleting the PersistentVolume by hand leaves that storage behind.",
		}}
	}
	return f
}

// boundVolume answers for a bound volume with what is found of its claim. If only the volume was deleted, the claim
// keeps it from going, which is a problem too.
func (q *Inquiry) boundVolume(pv *corev1.PersistentVolume, claim *corev1.PersistentVolumeClaim) finding {
	f := q.claim(claim)
	sentence := fmt.Sprintf("The %s %s.", claimName(claim), f.summary)
	f.summary, f.problems = "is bound to the "+claimName(claim), because(sentence, f.problems)
	if len(f.problems) == 0 {
		q.note(sentence)
	}
	if pv.DeletionTimestamp != nil && claim.DeletionTimestamp == nil {
		f.summary = "was deleted " + q.ago(pv.DeletionTimestamp.Time) + " ago, and is still there"
		f.problems = append(f.problems, Problem{
			Step: Delete, Since: pv.DeletionTimestamp.Time, Realm: Storage,
			Evidence: []string{"It is bound to the " + claimName(claim) + ", and stays for as long as that exists."},
			Remedy:   []Act{do("If the data is no longer wanted, delete that claim. If it is, copy it elsewhere: the deletion of a volume cannot be undone.", "")},
			Risk:     fmt.Sprintf("Its reclaim policy is %s. Unless that is Retain, the data goes with the claim.", pv.Spec.PersistentVolumeReclaimPolicy),
		})
	}
	return f
}
