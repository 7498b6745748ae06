package diskio

import (
	"fmt"
	"slices"
	"time"

	"k8s.io/utils/ptr"

	"github.com/plimsoll-io/plimsoll/agent/api"
	"github.com/plimsoll-io/plimsoll/internal/text"
)

// This file judges one disk at one look. Its input is a picture (picture.go): the disk's rates, its users, and those
// who wait for it. There are three verdicts: one user rereads its files for lack of memory, one user crowds out the
// others, or the disk is at the most that it can do. Otherwise a note says why there is none.

// These decide a verdict.
const (
	// A disk is busy when this many requests are under way on average, which is nearly all the time. It is slow when they also
	// take slowLatency.
	busyQueue, slowLatency = 0.8, 5 * time.Millisecond
	// A pod or a service suffers when it waits for a busy disk for this share of the time. Only suffering makes an
	// incident. A pod that waits less on a slow disk still counts for a verdict, since each of its few requests queues
	// behind the others.
	sufferShare = 0.25
	// A user crowds out the others if it does crowdShare of all users' work, and at least leastDiskShare of the disk's.
	// The second is lower because the filesystem's journal is charged to no user, and can be most of what the disk
	// does.
	crowdShare, leastDiskShare = 2.0 / 3, 0.25
	// A pod rereads when this share of what it reads was in memory a moment ago.
	rereadShare = 0.5
	// A disk is at a ceiling when its last flatSamples rates are within flatTolerance of each other.
	flatSamples, flatTolerance = 3, 0.15
	// A disk whose requests are smaller than this on average is taken to be short of operations, and any other of throughput.
	smallRequest = 32 << 10
)

func isBusy(a *api.DeviceIO) bool { return a != nil && a.QueueLength >= busyQueue }

func isSlow(a *api.DeviceIO) bool {
	return isBusy(a) && ptr.Deref(a.LatencySeconds, 0) >= slowLatency.Seconds()
}

// judgement is what one look says of a disk: a verdict, or else a note.
type judgement struct {
	verdict   *api.IOVerdict
	isHealthy bool
	note      string
	// isTooSoon means that the next looks may decide.
	isTooSoon bool
}

// judge first rules out the disks of which nothing can or need be said, and then looks for a cause. knowsUsers is true
// if the kernel tells both who does I/O and who waits.
func (p *picture) judge(n *node, knowsUsers bool) judgement {
	switch {
	case p.DeviceIO == nil && !p.sampled.IsZero():
		return judgement{note: "It has no recent sample to compare with.", isTooSoon: true}
	case p.DeviceIO == nil:
		return judgement{note: "The kernel has no counters for it."}
	case p.inFlight > 0 && p.Operations() == 0 || slices.ContainsFunc(n.Filesystems, p.hasFailed):
		return judgement{note: "It completes no request, or its filesystem has failed. status says which."}
	case p.isNFS:
		return judgement{note: "Who else uses the server cannot be seen from this node."}
	case !isBusy(p.DeviceIO):
		return judgement{isHealthy: true, note: "It has time to spare."}
	case !knowsUsers:
		return judgement{note: "It is busy, and the kernel does not say who waits."}
	}
	heavy := p.heavyUser()
	victims := slices.DeleteFunc(slices.Clone(p.waiters), func(c *cgroup) bool { return c == heavy || !p.slows(c) })
	ceiling := p.ceiling()
	switch {
	case isSlow(p.DeviceIO) && heavy != nil && p.rereads(heavy):
		return judgement{verdict: p.rereading(n, heavy, victims)}
	case len(victims) == 0 && p.isSpread:
		return judgement{note: "It is busy and none of its own users waits for another, but others may share the disks beneath it."}
	case len(victims) == 0 && isSlow(p.DeviceIO) && ceiling != "":
		return judgement{isHealthy: true, note: "Nobody waits for another's I/O. It is at a ceiling of " + ceiling + "."}
	case len(victims) == 0:
		return judgement{isHealthy: true, note: "It is busy, and nobody waits for another's I/O.", isTooSoon: isSlow(p.DeviceIO) && len(p.recent) < flatSamples}
	case !isSlow(p.DeviceIO):
		return judgement{note: "It is busy and some wait for it, but it answers quickly."}
	case heavy != nil:
		return judgement{verdict: p.crowded(n, heavy, victims)}
	case ceiling != "":
		return judgement{verdict: p.atCeiling(ceiling, victims)}
	}
	return judgement{note: "It is slow and some wait for it, but no user stands out and its rate is not level.", isTooSoon: len(p.recent) < flatSamples}
}

// slows reports whether a cgroup that waits for the disk counts as a victim. A service must suffer, since the node's
// services always wait a little. For a pod it is enough that the disk is slow.
func (p *picture) slows(waiter *cgroup) bool {
	return waiter.waitShare() >= sufferShare || waiter.Kind == api.IOPod && isSlow(p.DeviceIO)
}

// hasSufferer reports whether one of a verdict's victims waits enough for an incident.
func (p *picture) hasSufferer(v *api.IOVerdict) bool {
	return slices.ContainsFunc(p.waiters, func(c *cgroup) bool { return c.waitShare() >= sufferShare && slices.Contains(v.Victims, c.Name) })
}

// hasFailed reports whether a filesystem is on this disk, and is stalled, faulted or hung.
func (p *picture) hasFailed(fs api.Filesystem) bool {
	isFailing := fs.Stall != nil || fs.Fault != "" || fs.State == api.StateHung
	return isFailing && slices.Contains(p.filesystems, fs.DeviceNumber)
}

// heavyUser returns the user that does most of the disk's work, if there is one. Whether requests or bytes are what this disk is short
// of is not known. So the user must lead by a blend of the two, and also by the one that the size of the disk's requests points to.
func (p *picture) heavyUser() *cgroup {
	if len(p.users) == 0 {
		return nil
	}
	first, scarce := p.users[0], api.IORates.Bytes
	if p.hasSmallRequests() {
		scarce = api.IORates.Operations
	}
	leadsUsers := p.shareOf(first, work) >= crowdShare && p.shareOf(first, scarce) >= crowdShare
	mattersToDisk := scarce(first.ratesOn(p.disk)) >= leastDiskShare*scarce(p.IORates)
	if leadsUsers && mattersToDisk {
		return first
	}
	return nil
}

func (p *picture) hasSmallRequests() bool { return p.Bytes() < smallRequest*p.Operations() }

// shareOf returns a user's part in what all users do.
func (p *picture) shareOf(c *cgroup, measure func(api.IORates) float64) float64 {
	all := 0.0
	for _, user := range p.users {
		all += measure(user.ratesOn(p.disk))
	}
	return measure(c.ratesOn(p.disk)) / all
}

// rereads reports whether a cgroup mostly reads, keeps hitting its memory limit, and reads what was in its cache a
// moment ago.
func (p *picture) rereads(c *cgroup) bool {
	own := c.ratesOn(p.disk)
	return own.ReadBytes > own.WriteBytes && rateOf(&c.refaulted) >= rereadShare*own.ReadBytes && rateOf(&c.atLimit) > 0
}

// ceiling names the rate that the disk has stayed at, or is empty.
func (p *picture) ceiling() string {
	isFlat := func(of func(api.IORates) float64) bool {
		return len(p.recent) == flatSamples && !slices.ContainsFunc(p.recent, func(r api.IORates) bool {
			return max(of(r), of(p.IORates)) > (1+flatTolerance)*min(of(r), of(p.IORates))
		})
	}
	operations, bytes := isFlat(api.IORates.Operations), isFlat(api.IORates.Bytes)
	switch {
	case operations && (!bytes || p.hasSmallRequests()):
		return "about " + text.Count(int64(p.Operations())) + " operations a second"
	case bytes:
		return "about " + text.Bytes(int64(p.Bytes())) + " a second"
	}
	return ""
}

// verdictOn begins a verdict with the evidence that all have in common.
func (p *picture) verdictOn(cause api.Cause, waiters []*cgroup) *api.IOVerdict {
	latency := time.Duration(*p.LatencySeconds * float64(time.Second))
	v := &api.IOVerdict{Finding: api.Finding{Cause: cause, Evidence: []string{
		fmt.Sprintf("A request to %s takes %s, with %.1f under way.", text.Clean(p.label), text.Duration(latency), p.QueueLength),
	}}}
	var waits []string
	for _, c := range waiters {
		waits = append(waits, text.Clean(c.Name)+" "+text.Percent(c.waitShare()))
		if c.Kind == api.IOPod {
			v.Victims = append(v.Victims, c.Name)
		}
	}
	slices.Sort(v.Victims)
	if len(waits) > 0 {
		v.Evidence = append(v.Evidence, "These wait for it, for this much of the time: "+text.Some(waits, 5)+".")
	}
	return v
}

func (p *picture) crowded(n *node, heavy *cgroup, victims []*cgroup) *api.IOVerdict {
	v, own := p.verdictOn(api.CauseDiskCrowded, victims), heavy.ratesOn(p.disk)
	v.Culprit = heavy.IOParty
	v.Evidence = append(v.Evidence, fmt.Sprintf("%s does %s of its users' work: %s a second, in %s operations.",
		text.Clean(heavy.Name), text.Percent(p.shareOf(heavy, work)), text.Bytes(int64(own.Bytes())), text.Count(int64(own.Operations()))))
	v.Remedy, v.Command, v.Risk = p.makeRoom(n, heavy)
	return v
}

func (p *picture) rereading(n *node, heavy *cgroup, victims []*cgroup) *api.IOVerdict {
	v, read := p.verdictOn(api.CauseRereading, victims), heavy.ratesOn(p.disk).ReadBytes
	v.Culprit = heavy.IOParty
	v.Evidence = append(v.Evidence, fmt.Sprintf("%s is at its memory limit. It reads %s a second, and %s of that was in memory a moment before.",
		text.Clean(heavy.Name), text.Bytes(int64(read)), text.Percent(min(rateOf(&heavy.refaulted)/read, 1))))
	v.Remedy = "Raise its memory limit, which also bounds the cache of its files. How much it needs cannot be seen, so double it first."
	v.Command, v.Risk = doubleMemory(n.pod(heavy))
	return v
}

func (p *picture) atCeiling(ceiling string, waiters []*cgroup) *api.IOVerdict {
	v := p.verdictOn(api.CauseDiskAtCeiling, waiters)
	v.Evidence = append(v.Evidence, "It stays at "+ceiling+", and no one user does most of that.")
	v.Remedy = "Give the disk more than " + ceiling + ", or spread its users over more disks or nodes. In a cloud, check the limits of " +
		"the volume and of the machine, and whether a burst balance has run out."
	return v
}
