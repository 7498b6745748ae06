package diskio

import (
	"cmp"
	"slices"
	"time"

	"k8s.io/utils/ptr"

	"github.com/plimsoll-io/plimsoll/agent/api"
)

// This file joins the samples of the disks (disks.go) and of the cgroups (cgroups.go) into the answer that the user
// sees. For each disk it makes a picture, has verdict.go judge that, and passes the result through the disk's spell
// (spell.go), which gives a verdict only once two looks agree.

// leastWaitShown is the share of the time below which a wait is not listed.
const leastWaitShown = 0.05

// picture is one disk at one look, with who uses it and who waits for it.
type picture struct {
	*disk
	*api.DeviceIO
	// users has the heaviest first, and waiters the longest wait first.
	users, waiters []*cgroup
}

// describe makes the answer from the latest samples, and posts any Events that are due. isSettled is false if some disk
// has no verdict yet and the next looks may give it one.
func (w *Watcher) describe(n *node, now time.Time) (_ api.IO, isSettled bool) {
	io := api.IO{Version: api.ReportVersion, Node: n.Name, Time: now, Disks: []api.DiskIO{}, Waiting: []api.IOWaiter{}, Missing: w.cgroups.missing()}
	var pictures []*picture
	for _, d := range w.disks.list {
		pictures = append(pictures, &picture{disk: d, DeviceIO: d.activity, users: usersOf(d, w.cgroups.list)})
	}
	for _, c := range slices.SortedStableFunc(slices.Values(w.cgroups.list), func(a, b *cgroup) int { return cmp.Compare(b.waitShare(), a.waitShare()) }) {
		if c.waitShare() < leastWaitShown {
			break
		}
		waiter := api.IOWaiter{IOParty: c.IOParty, Share: c.waitShare()}
		if p := awaitedBy(c, pictures); p != nil {
			waiter.Device, p.waiters = p.label, append(p.waiters, c)
		}
		io.Waiting = append(io.Waiting, waiter)
	}
	isSettled = true
	for _, p := range pictures {
		d := p.numbers(now)
		found := p.judge(n, w.cgroups.knowsWaits && w.cgroups.knowsIO)
		d.Verdict = p.spell.next(found.verdict, found.verdict != nil && p.hasSufferer(found.verdict), now)
		if d.Verdict == nil {
			d.Healthy, d.Note = found.isHealthy, found.note
		}
		awaitsVerdict := d.Verdict == nil && (found.isTooSoon || found.verdict != nil)
		isSettled = isSettled && !awaitsVerdict
		w.announce(n, &p.spell, now)
		io.Disks = append(io.Disks, d)
	}
	return io, isSettled
}

func usersOf(d *disk, all []*cgroup) []*cgroup {
	users := slices.DeleteFunc(slices.Clone(all), func(c *cgroup) bool { return work(c.ratesOn(d)) == 0 })
	slices.SortStableFunc(users, func(a, b *cgroup) int { return cmp.Compare(work(b.ratesOn(d)), work(a.ratesOn(d))) })
	return users
}

// awaitedBy returns the disk that a cgroup waits for, or nil if that cannot be told. The kernel says only that the
// cgroup waits, so the disk is inferred. The first of these rules that applies decides:
//
//   - It is the disk on which the cgroup's requests spend most time, if that disk is busy.
//   - If the cgroup completes no request anywhere, and just one of the disks that it has ever used is slow, it is that
//     one.
//   - It is also that one slow disk if the cgroup has a claim there, and spends next to no time on any disk.
func awaitedBy(c *cgroup, pictures []*picture) *picture {
	var longest *picture
	var longestTime float64
	var slow []*picture
	for _, p := range pictures {
		if p.DeviceIO == nil {
			continue
		}
		spent := c.ratesOn(p.disk).Operations() * ptr.Deref(p.LatencySeconds, 0)
		// NFS is not counted by cgroup, so all of a mount's time may be the pod's.
		if p.isNFS && p.hasClaimOf(c) {
			spent = p.QueueLength
		}
		if spent > longestTime {
			longest, longestTime = p, spent
		}
		if c.on[p.name] != nil && isSlow(p.DeviceIO) {
			slow = append(slow, p)
		}
	}
	switch {
	case longest != nil && isBusy(longest.DeviceIO):
		return longest
	case len(slow) == 1 && longest == nil:
		return slow[0]
	case len(slow) == 1 && longestTime < leastWaitShown && slow[0].hasClaimOf(c):
		return slow[0]
	}
	return nil
}

func (d *disk) hasClaimOf(c *cgroup) bool {
	return slices.ContainsFunc(d.claims, func(own *claim) bool { return slices.Contains(own.Pods, c.Name) })
}

// numbers returns the disk without a verdict.
func (p *picture) numbers(now time.Time) api.DiskIO {
	d := api.DiskIO{Device: p.label, Mountpoints: p.mountpoints, Roles: p.roles, Time: now, Activity: p.DeviceIO}
	for _, c := range p.claims {
		own := c.ClaimIO
		if c.meter != nil {
			own.Activity = c.activityAt(now)
		}
		d.Claims = append(d.Claims, own)
	}
	if p.DeviceIO == nil || p.isNFS {
		return d
	}
	for _, c := range p.users {
		d.Users = append(d.Users, api.IOUser{IOParty: c.IOParty, IORates: c.ratesOn(p.disk)})
	}
	d.Users = withRest(d.Users, p.IORates)
	return d
}

// withRest adds a last line for the I/O that no listed user accounts for. rest starts as the disk's whole rates.
func withRest(users []api.IOUser, rest api.IORates) []api.IOUser {
	for _, u := range users {
		rest = rest.Plus(u.IORates, -1)
	}
	return append(users, api.IOUser{IOParty: api.IOParty{Kind: api.IORest}, IORates: rest})
}
