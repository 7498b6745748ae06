package diskio

import (
	"slices"
	"time"

	"github.com/plimsoll-io/plimsoll/agent/api"
	"github.com/plimsoll-io/plimsoll/internal/linux/block"
	"github.com/plimsoll-io/plimsoll/stats"
)

// This file keeps the list of the node's disks, and samples their counters.

// disk is the device at which requests queue up, so that its users slow each other down. Beneath LVM or LUKS that is
// the real disk. A RAID of several is one disk, and so is an NFS mount.
type disk struct {
	// name is the kernel's, or for NFS the filesystem's device number. label is the one for people.
	name, label string
	isNFS       bool
	// isSpread is true if it is built on several disks, which others may use too.
	isSpread bool
	// number is its "major:minor". above has the numbers of the partitions and mapped devices on it that the node uses.
	number string
	above  []string
	// filesystems has the device numbers of the filesystems on it. mountpoints leaves out those that are a claim's own.
	filesystems, mountpoints []string
	roles                    []api.Role
	claims                   []*claim

	*measured
}

// measured is what has been measured of a disk. It is carried over when the disks are listed anew.
type measured struct {
	meter
	// inFlight is how many requests were under way at the last sample.
	inFlight int
	// activity is nil if the last sample gave no rates.
	activity *api.DeviceIO
	// recent has its last few rates, the newest last.
	recent []api.IORates
	spell  spell
}

// claim is a claim on a disk. device is its own block device, and is empty for a folder and for NFS.
type claim struct {
	api.ClaimIO
	device string
	*meter
}

// diskSet finds the node's disks, and samples them.
type diskSet struct {
	host   stats.Host
	reader block.Reader

	list    []*disk
	sampled time.Time
	// from is the node at the last sample.
	from *node
}

// sample reads the counters of each disk but those of NFS. It first lists the disks anew (find.go) if mounts or volumes
// have changed.
func (s *diskSet) sample(n *node, now time.Time) {
	if s.from == nil || n.Mounts != s.from.Mounts || !slices.EqualFunc(n.volumes, s.from.volumes, isSameVolume) ||
		!slices.EqualFunc(n.Filesystems, s.from.Filesystems, isSameFilesystem) {
		s.relist(n)
	}
	s.sampled, s.from = now, n
	for _, d := range s.list {
		if d.isNFS {
			continue
		}
		count, inFlight, known := s.count(d.name)
		d.inFlight = inFlight
		if known {
			d.observe(now, count)
		}
		d.activity = d.activityAt(now)
		if d.activity != nil {
			d.recent = append(d.recent[max(len(d.recent)-flatSamples+1, 0):], d.activity.IORates)
		} else {
			d.recent = nil
		}
	}
}

func isSameVolume(a, b api.Volume) bool {
	return a.Claim == b.Claim && a.Phase == b.Phase && slices.Equal(a.Pods, b.Pods) && slices.Equal(a.Mountpoints, b.Mountpoints)
}

func isSameFilesystem(a, b api.Filesystem) bool {
	return a.Mountpoint == b.Mountpoint && slices.Equal(a.Roles, b.Roles)
}

// sampleClaims completes the last sample with the counters of the claims' own devices and of NFS. They are only shown,
// and decide no verdict, so they are not read while the node is at rest.
func (s *diskSet) sampleClaims() {
	var nfs map[string]api.IOCount
	if slices.ContainsFunc(s.list, func(d *disk) bool { return d.isNFS }) {
		nfs = readNFS(s.reader.Kernel, s.from.Mounts)
	}
	for _, d := range s.list {
		if count, known := nfs[d.name]; known {
			d.observe(s.sampled, count)
		}
		d.activity = d.activityAt(s.sampled)
		for _, c := range d.claims {
			if c.device == "" {
				continue
			}
			if count, _, known := s.count(c.device); known {
				c.observe(s.sampled, count)
			}
		}
	}
}

func (s *diskSet) count(device string) (_ api.IOCount, inFlight int, known bool) {
	const sectorBytes = 512
	io, known := s.reader.Counters(device)
	return api.IOCount{
		ReadBytes: int64(io.ReadSectors) * sectorBytes, WriteBytes: int64(io.WriteSectors) * sectorBytes, Reads: int64(io.ReadIOs), Writes: int64(io.WriteIOs),
		Waited: time.Duration(io.ReadTicks+io.WriteTicks) * time.Millisecond,
	}, int(io.IOsInProgress), known
}

// needsWatching reports whether some disk is slow, or still has a verdict.
func (s *diskSet) needsWatching() bool {
	return slices.ContainsFunc(s.list, func(d *disk) bool { return !d.isNFS && isSlow(d.activity) || d.spell.verdict != nil })
}

func (s *diskSet) totals() (disks, claims map[string]api.IOCount) {
	disks, claims = map[string]api.IOCount{}, map[string]api.IOCount{}
	for _, d := range s.list {
		if d.sampled.Equal(s.sampled) {
			disks[d.label] = d.count
		}
		for _, c := range d.claims {
			if c.meter != nil && c.sampled.Equal(s.sampled) {
				claims[c.PersistentVolume] = c.count
			}
		}
	}
	return disks, claims
}

// bytesSince returns how much the disks have read and written since some totals were taken. If a counter has fallen, as
// when a device is replaced, the fall counts too, since the earlier totals are then just as out of date.
func (s *diskSet) bytesSince(earlier *api.IOTotals) (bytes int64) {
	now, _ := s.totals()
	for label, count := range now {
		moved := count.ReadBytes + count.WriteBytes - earlier.Disks[label].ReadBytes - earlier.Disks[label].WriteBytes
		bytes += max(moved, -moved)
	}
	return bytes
}
