package volumes

import (
	"cmp"
	"context"
	"slices"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/plimsoll-io/plimsoll/agent/api"
	"github.com/plimsoll-io/plimsoll/agent/internal/source"
	"github.com/plimsoll-io/plimsoll/agent/internal/source/kube"
	"github.com/plimsoll-io/plimsoll/agent/internal/source/kubelet"
	"github.com/plimsoll-io/plimsoll/agent/internal/volumes/evidence"
)

// maxGuesses bounds the requests that an agent makes, once, about disks that may be volumes.
const maxGuesses = 64

// guess is a volume that an unclaimed disk may be.
type guess struct {
	// Its PV is set only if the kubelet's log names the volume, which shows that the disk was a volume here.
	evidence.LoggedVolume
	storage evidence.Storage
}

// findUnclaimed searches once, when the agent starts, for volumes of which only the disk is left. Nothing else names
// such a volume: its folders are gone, and the Node's status drops it before it is detached.
//
// An unclaimed disk is one that belongs to no tracked volume and is not the node's own. Its labels, such as its serial
// number, are often the volume's handle. So each label is a guess, which stays in t.guesses from pass to pass until the
// API server has confirmed or denied it.
func (t *Tracker) findUnclaimed(ctx context.Context, node source.Facts) {
	if !t.searchedDisks && node.Cluster.Current() {
		t.searchedDisks, t.guesses = true, t.guessVolumes(ctx, node)
	}
	t.guesses = slices.DeleteFunc(t.guesses, func(g guess) bool { return t.settleGuess(node, g) })
}

// guessVolumes takes each label of an unclaimed disk for a volume's handle. Those that the kubelet's log names come first.
func (t *Tracker) guessVolumes(ctx context.Context, node source.Facts) []guess {
	drivers := kubelet.StagedDrivers(t.opts.Host, node.Kubelet.Root, node.Mounts)
	if len(drivers) == 0 {
		return nil
	}
	var known []string
	for _, vol := range t.volumes {
		known = append(known, vol.Storage.Disk)
	}
	disks := t.examiner.UnclaimedDisks(node, known)
	if len(disks) == 0 {
		return nil
	}
	logged := t.examiner.LoggedVolumes(ctx, node)
	var certain, possible []guess
	for _, disk := range disks {
		for _, label := range disk.Labels {
			if i := slices.IndexFunc(logged, func(v evidence.LoggedVolume) bool { return evidence.IsLabelOf(label, v.Handle) }); i >= 0 {
				certain = append(certain, guess{logged[i], disk.Storage})
				continue
			}
			for _, driver := range drivers {
				possible = append(possible, guess{evidence.LoggedVolume{Driver: driver, Handle: label}, disk.Storage})
			}
		}
	}
	guesses := slices.Concat(certain, possible)
	return guesses[:min(len(guesses), maxGuesses)]
}

// settleGuess tracks the guessed volume if there is proof of it. It returns false while the API server has yet to say.
func (t *Tracker) settleGuess(node source.Facts, g guess) (isSettled bool) {
	attachment := t.lookups.get(kindAttachment, kube.AttachmentName(g.Driver, g.Handle, node.Name))
	switch {
	case !attachment.isFinal():
		return false
	case attachment.exists:
		g.PV = cmp.Or(attachment.pv, g.PV)
		t.trackGuess(g, true)
	case !t.examiner.FilesystemActive(g.storage):
		// It is not attached and nothing holds it, so it blocks nothing.
	case g.PV != "":
		t.trackGuess(g, false)
	case len(validation.IsDNS1123Subdomain(g.Handle)) == 0:
		// Many drivers use the PersistentVolume's name as its handle.
		pv := t.lookups.get(kindVolume, g.Handle)
		if pv.driver == g.Driver && pv.handle == g.Handle {
			g.PV = pv.pv
			t.trackGuess(g, false)
		}
		return pv.isFinal()
	}
	return true
}

// trackGuess adds a volume that has only to be detached. Of one that is tracked already, it fills in the disk.
func (t *Tracker) trackGuess(g guess, hasAttachment bool) {
	vol := t.volumeOf(kubelet.Volume{Driver: g.Driver, Handle: g.Handle})
	if vol.Storage.Disk == "" {
		vol.Storage = g.storage
	}
	if isNew := vol.Handle == ""; isNew {
		vol.PV, vol.Driver, vol.Handle = g.PV, g.Driver, g.Handle
		vol.Attachable, vol.phase = hasAttachment, api.PhaseDetach
	}
}
