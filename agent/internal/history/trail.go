package history

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"k8s.io/utils/ptr"

	"github.com/plimsoll-io/plimsoll/agent/api"
	"github.com/plimsoll-io/plimsoll/internal/text"
)

// This file remembers the recent past of each node disk: its free space, and the sizes of the owners in its ledger.
// When an incident begins, that tells who filled the disk. disks.go copies it into the incident.

const (
	// runUp is how far a trail looks back.
	runUp = 10 * time.Minute
	// quietSample is how often a disk that does not change is sampled. A longer gap means that nothing is known.
	quietSample = 30 * time.Second
)

// trail is the recent past of one node disk. It is kept all the time, since a disk has mostly filled when an incident begins.
type trail struct {
	// disk has the capacities, the lines and the run-up's samples.
	disk   api.DiskHistory
	owners map[string]*ownerTrail
	// aged is when the owners' lows were last shifted.
	aged time.Time
}

type amount struct{ bytes, inodes int64 }

func (a amount) atMost(b amount) amount {
	return amount{min(a.bytes, b.bytes), min(a.inodes, b.inodes)}
}

// beyond returns by how much a exceeds b.
func (a amount) beyond(b amount) amount {
	return amount{max(a.bytes-b.bytes, 0), max(a.inodes-b.inodes, 0)}
}

// ownerTrail is the recent past of one owner. Its growth is its present size less its lowest recent size.
type ownerTrail struct {
	size amount
	// lows has its least size in each of the last three spans of runUp/2, the present span first. They shift along at
	// the end of each span, so the least of them looks back 10 to 15 min, with no need to keep every sample.
	lows [3]amount
	// settledBytes is its least size since the disk's free space last stayed level (see isStill). What it has added
	// since is its part in the latest rise.
	settledBytes int64
}

func (o *ownerTrail) grew() amount {
	return o.size.beyond(o.lows[0].atMost(o.lows[1]).atMost(o.lows[2]))
}

// ownerKey identifies an owner from one ledger to the next. It uses the Kind only as a last resort, since that changes
// when an image falls out of use.
func ownerKey(o api.Owner) string { return cmp.Or(o.ID, o.Path, o.UID, string(o.Kind)+o.Name) }

// distinctOwners returns a ledger's owners, with the lines that share a key summed under the first, which is the largest.
// An image that two of containerd's namespaces have is such an owner. Each line would otherwise show the growth of both.
func distinctOwners(ledger api.Disk) []api.Owner {
	owners, indexOf := make([]api.Owner, 0, len(ledger.Owners)), make(map[string]int, len(ledger.Owners))
	for _, line := range ledger.Owners {
		key := ownerKey(line)
		if i, isListed := indexOf[key]; isListed {
			owners[i].UsedBytes += line.UsedBytes
			owners[i].InodesUsed += line.InodesUsed
		} else {
			indexOf[key], owners = len(owners), append(owners, line)
		}
	}
	return owners
}

// sample notes what the disk has free.
func (t *trail) sample(fs api.Filesystem, now time.Time) {
	d := &t.disk
	d.Mountpoint, d.CapacityBytes, d.Inodes = fs.Mountpoint, ptr.Deref(fs.CapacityBytes, 0), ptr.Deref(fs.Inodes, 0)
	d.LineBytes, d.LineInodes = ptr.Deref(fs.LineBytes, 0), ptr.Deref(fs.LineInodes, 0)
	if n := len(d.Samples); n > 0 {
		last := d.Samples[n-1]
		if ptr.Equal(last.AvailableBytes, fs.AvailableBytes) && ptr.Equal(last.InodesFree, fs.InodesFree) && now.Sub(last.Time) < quietSample {
			return
		}
	}
	d.Samples = append(d.Samples, api.DiskSample{Time: now, AvailableBytes: fs.AvailableBytes, InodesFree: fs.InodesFree})
	for now.Sub(d.Samples[0].Time) > runUp {
		d.Samples = d.Samples[1:]
	}
}

// isStill reports whether the disk's free space has stayed within a two-hundredth of its capacity for the last minute.
func (t *trail) isStill(now time.Time) bool {
	least, most := t.disk.CapacityBytes, int64(0)
	for _, s := range slices.Backward(t.disk.Samples) {
		free := ptr.Deref(s.AvailableBytes, 0)
		least, most = min(least, free), max(most, free)
		if now.Sub(s.Time) >= time.Minute {
			return most-least <= t.disk.CapacityBytes/200
		}
	}
	return false
}

// rise returns the run-up's samples, from just before the disk began to fill. The rise is taken to begin at the last
// sample that was within a hundredth of the whole climb from the lowest. For a disk that went from 40% to 90% full,
// that is the last at 40.5% or less.
func (t *trail) rise() []api.DiskSample {
	samples, start := t.disk.Samples, 0
	fullness := func(s api.DiskSample) float64 { return max(t.disk.Fullness(s)) }
	lowest := 1.0
	for _, s := range samples {
		lowest = min(lowest, fullness(s))
	}
	climb := max(t.disk.Peak()) - lowest
	for i, s := range samples {
		if fullness(s) <= lowest+climb/100 {
			start = i
		}
	}
	return slices.Clone(samples[max(start-1, 0):])
}

// follow notes the owners' sizes. During an incident the lows are not shifted, so that growth is counted from before
// the incident however long that lasts.
func (t *trail) follow(ledger api.Disk, now time.Time, inIncident bool) {
	// While the ledger is still measuring, a size rises as files are found, and that is no growth. So t.owners is left nil until
	// the ledger is complete, and the first complete sizes are where each owner starts from.
	hasBaseline := t.owners != nil && !ledger.Measuring
	isNewSpan := !inIncident && now.Sub(t.aged) > runUp/2
	if isNewSpan {
		t.aged = now
	}
	listed := slices.DeleteFunc(distinctOwners(ledger), func(o api.Owner) bool { return o.Kind == api.OwnerUnaccounted })
	sizes := make(map[string]amount, len(listed))
	for _, o := range listed {
		sizes[ownerKey(o)] = amount{o.UsedBytes, o.InodesUsed}
	}
	// Space can change hands without being written: when a container dies, its layer moves from the pod to a new owner.
	// So lost sums what the owners have shrunk by since the last call, and a new owner starts from as much of that as
	// it can account for. Only the rest of its size counts as growth.
	var lost amount
	for key, o := range t.owners {
		less := o.size.beyond(sizes[key])
		lost = amount{lost.bytes + less.bytes, lost.inodes + less.inodes}
	}
	owners, isStill := make(map[string]*ownerTrail, len(sizes)), !inIncident && t.isStill(now)
	for _, line := range listed {
		key := ownerKey(line)
		size, o := sizes[key], t.owners[key]
		if !hasBaseline {
			o = &ownerTrail{lows: [3]amount{size, size, size}, settledBytes: size.bytes}
		} else if o == nil {
			taken := size.atMost(lost)
			o, lost = &ownerTrail{lows: [3]amount{taken, taken, taken}, settledBytes: taken.bytes}, lost.beyond(taken)
		}
		if isNewSpan {
			o.lows = [3]amount{size, o.lows[0], o.lows[1]}
		}
		if isStill || size.bytes < o.settledBytes {
			o.settledBytes = size.bytes
		}
		o.size, o.lows[0] = size, o.lows[0].atMost(size)
		owners[key] = o
	}
	t.owners = owners
	if ledger.Measuring {
		t.owners = nil
	}
}

// grown returns the disk's owners as they are now.
func (t *trail) grown(ledger api.Disk, pods []api.Pod) []api.Grown {
	list := make([]api.Grown, 0, len(ledger.Owners))
	for _, o := range distinctOwners(ledger) {
		if o.Kind == api.OwnerUnaccounted && ledger.Measuring {
			continue // Its owners have yet to be found.
		}
		g := api.Grown{Kind: o.Kind, Name: cmp.Or(o.Name, o.Path), UsedBytes: new(o.UsedBytes), Detail: text.Some(o.Pods, 3)}
		if past := t.owners[ownerKey(o)]; past != nil {
			g.GrewBytes, g.GrewInodes = past.grew().bytes, past.grew().inodes
			g.LatelyBytes = min(past.size.bytes-past.settledBytes, g.GrewBytes)
		}
		if o.Kind == api.OwnerPods {
			g.Detail = largestPart(pods, o.UID, ledger.DeviceNumber)
		}
		list = append(list, g)
	}
	return list
}

// largestPart names the part in which a pod has most on one disk.
func largestPart(pods []api.Pod, uid, device string) (name string) {
	i := slices.IndexFunc(pods, func(p api.Pod) bool { return p.UID == uid })
	if i < 0 {
		return ""
	}
	var most int64
	for _, part := range pods[i].Parts {
		if used := ptr.Deref(part.UsedBytes, 0); used > most && part.DeviceNumber == device && part.Kind != api.PartHostPath {
			most, name = used, strings.TrimSpace(string(part.Kind)+" "+part.Name)
		}
	}
	return name
}
