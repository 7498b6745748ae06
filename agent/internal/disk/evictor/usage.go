package evictor

import (
	"cmp"
	"path"
	"slices"
	"time"

	"k8s.io/utils/ptr"

	"github.com/plimsoll-io/plimsoll/agent/api"
	"github.com/plimsoll-io/plimsoll/agent/internal/source/kube"
	"github.com/plimsoll-io/plimsoll/eviction"
	"github.com/plimsoll-io/plimsoll/stats"
)

// meter follows what each pod has on each of the node's disks, and works out its growth for the planner. It runs even
// while the disks have plenty of room: a pod that writes 1 GiB once a minute looks idle in any one sample, and is known
// to be growing only from its past.
type meter struct{ byUID map[string][]*podOnDisk }

type podOnDisk struct {
	device string
	// own is what an eviction would free. lasting is what the pod has in hostPaths and local volumes.
	own, lasting partSum
	// unseenBytes is how much of own the kubelet does not count: deleted files that are still open.
	unseenBytes int64
	// writing is true if a part of own is growing, and a cap would stop that.
	writing bool
}

// partSum adds up some of a pod's parts, such as its emptyDirs and layers. On each tick it is reset, each part is
// added, and observe appends the sum to the two series, which outlast the tick.
type partSum struct {
	// sum has the time of the oldest part. That is zero if one is unknown.
	sum           stats.Usage
	parts         int
	bytes, inodes stats.Series
}

func (s *partSum) reset() { s.sum, s.parts = stats.Usage{}, 0 }

func (s *partSum) add(at time.Time, bytes, inodes int64) {
	s.parts++
	if s.parts == 1 || at.Before(s.sum.Time) {
		s.sum.Time = at
	}
	s.sum.Bytes, s.sum.Inodes = s.sum.Bytes+bytes, s.sum.Inodes+inodes
}

func (s *partSum) observe() {
	if !s.sum.Time.IsZero() {
		s.bytes.Observe(s.sum.Time, s.sum.Bytes)
		s.inodes.Observe(s.sum.Time, s.sum.Inodes)
	}
}

// update takes one sample of each pod from the report, and forgets the pods that have gone.
func (m *meter) update(report *api.Report, known map[string]knownPod) {
	before, claims := m.byUID, localClaims(report.Disks)
	m.byUID = make(map[string][]*podOnDisk, len(report.Pods))
	for _, pod := range report.Pods {
		var disks []*podOnDisk
		// on returns the pod's entry for a device. The first call of a tick takes over the last tick's entry, for its
		// series.
		on := func(device string) *podOnDisk {
			isIt := func(p *podOnDisk) bool { return p.device == device }
			if i := slices.IndexFunc(disks, isIt); i >= 0 {
				return disks[i]
			}
			p := &podOnDisk{device: device}
			if i := slices.IndexFunc(before[pod.UID], isIt); i >= 0 {
				p = before[pod.UID][i]
				p.own.reset()
				p.lasting.reset()
				p.unseenBytes, p.writing = 0, false
			}
			disks = append(disks, p)
			return p
		}
		for _, part := range pod.Parts {
			on(part.DeviceNumber).addPart(part)
		}
		for _, claim := range claims[pod.Namespace+"/"+pod.Name] {
			if object := known[pod.UID].object; object != nil && slices.Contains(kube.WritableClaims(object), claim.name) {
				on(claim.device).lasting.add(claim.Time, claim.Bytes, claim.Inodes)
			}
		}
		for _, p := range disks {
			p.own.observe()
			p.lasting.observe()
		}
		m.byUID[pod.UID] = disks
	}
}

func (p *podOnDisk) addPart(part api.Part) {
	at, bytes, inodes := part.Time, ptr.Deref(part.UsedBytes, 0), ptr.Deref(part.InodesUsed, 0)
	if part.UsedBytes == nil {
		at = time.Time{}
	}
	if part.Kind == api.PartHostPath {
		p.lasting.add(at, bytes, inodes)
		return
	}
	p.own.add(at, bytes-part.SharedBytes, inodes)
	if part.Kind == api.PartDeletedOpen {
		p.unseenBytes += bytes
	}
	// The runtime writes the logs, so a cap does not stop them.
	if part.Kind != api.PartLogs && (ptr.Deref(part.BytesPerSecond, 0) > 0 || ptr.Deref(part.InodesPerSecond, 0) > 0) {
		p.writing = true
	}
}

type localClaim struct {
	name, device string
	stats.Usage
}

// localClaims returns the claims that are folders on the node's disks, by the name of the one pod that mounts each. The
// writer of a claim that several pods mount is not known.
func localClaims(disks []api.Disk) map[string][]localClaim {
	claims := map[string][]localClaim{}
	for _, disk := range disks {
		for _, o := range disk.Owners {
			if o.Kind == api.OwnerClaim && len(o.Pods) == 1 {
				claims[o.Pods[0]] = append(claims[o.Pods[0]], localClaim{path.Base(o.Name), disk.DeviceNumber, stats.Usage{Time: o.Time, Bytes: o.UsedBytes, Inodes: o.InodesUsed}})
			}
		}
	}
	return claims
}

// total returns what all the pods have on a device: both what their eviction would free, and what is in their hostPaths and local
// volumes.
func (m *meter) total(device string, resource eviction.Resource) (total int64) {
	for _, disks := range m.byUID {
		for _, p := range disks {
			switch {
			case p.device != device:
			case resource == eviction.Inodes:
				total += p.own.sum.Inodes + p.lasting.sum.Inodes
			default:
				total += p.own.sum.Bytes + p.lasting.sum.Bytes
			}
		}
	}
	return total
}

// usageOf returns the planner's form of a pod's numbers.
func (m *meter) usageOf(uid string, clock clock) (usage []eviction.Usage) {
	for _, p := range m.byUID[uid] {
		own, lasting := &p.own, &p.lasting
		bytes, inodes := own.bytes.Growth(), own.inodes.Growth()
		u := eviction.Usage{
			Device: p.device, Time: clock.steady(own.sum.Time), Bytes: own.sum.Bytes, Inodes: own.sum.Inodes, UnseenBytes: p.unseenBytes, Writing: p.writing,
			AddedBytes: bytes.Gained, AddedInodes: inodes.Gained, BytesPerSecond: bytes.PerSecond, InodesPerSecond: inodes.PerSecond,
		}
		// A series that gets no more samples would keep its last growth for ever. So lasting is passed on only if it has a sample,
		// and that is less than patience behind the sample of the pod's own parts, if there is one.
		lag := cmp.Or(own.sum.Time, lasting.sum.Time).Sub(lasting.sum.Time)
		if !lasting.sum.Time.IsZero() && lag < patience {
			u.Lasting = eviction.Lasting{
				Bytes: lasting.bytes.Rise(eviction.LastingWithin), Inodes: lasting.inodes.Rise(eviction.LastingWithin),
				BytesPerSecond: lasting.bytes.Growth().PerSecond, InodesPerSecond: lasting.inodes.Growth().PerSecond,
			}
		}
		if own.parts == 0 {
			// The pod has only hostPaths or local volumes here. Without their time it would count as unmeasured.
			u.Time = clock.steady(lasting.sum.Time)
		}
		usage = append(usage, u)
	}
	return usage
}
