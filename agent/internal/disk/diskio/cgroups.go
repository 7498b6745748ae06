package diskio

import (
	"cmp"
	"os"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/plimsoll-io/plimsoll/agent/api"
	"github.com/plimsoll-io/plimsoll/agent/internal/source/kubelet"
	"github.com/plimsoll-io/plimsoll/stats"
)

// This file samples the cgroups of the node's pods and services: how much I/O each does on each disk, and how long it
// waits. files.go parses the kernel's files, and a meter (meter.go) turns counters into rates.

// relistInterval is how long the list of cgroups is used while no pod comes or goes. It must expire even then,
// because systemd services start and stop too, and the API server says nothing of those.
const relistInterval = 10 * time.Second

// cgroup is that of a pod or of a systemd unit.
type cgroup struct {
	api.IOParty
	folder, podUID string
	// on has its I/O on each disk that it has ever used, by the disk's name.
	on map[string]*meter
	// total is its I/O on all of them, and how long it has waited.
	total api.IOCount
	// waited is in nanoseconds. refaulted counts the bytes that it read again after they were dropped from memory, and atLimit the
	// times that it reached its memory limit. Those two are followed only while it uses a slow disk.
	waited, refaulted, atLimit stats.Series
	// queued is the average number of its reads and direct writes that are under way on slow disks. See readMemory and
	// waitShare.
	queued float64
}

// cgroupSet finds the cgroups of the node's pods and services, and samples them.
type cgroupSet struct {
	mount  string
	owners *kubelet.Cgroups

	list            []*cgroup
	sampled, listed time.Time
	// changes is the value of kube.View.Changes when list was made.
	changes int
	isV1    bool
	// knowsIO and knowsWaits are true if any cgroup had such counters at the last sample. Under cgroup v1, a recent kernel has the
	// files, and counts nothing until a limit is set on the disk.
	knowsIO, knowsWaits bool
	buffer              []byte
}

// isListed reports whether the Node and its pods are unchanged since the cgroups were listed, so that no pod has come or gone.
func (s *cgroupSet) isListed(n *node) bool { return n.Cluster.Changes == s.changes }

func (s *cgroupSet) sample(n *node, disks []*disk, now time.Time) {
	if !s.isListed(n) || now.Sub(s.listed) > relistInterval {
		s.relist(n)
		s.listed, s.changes = now, n.Cluster.Changes
	}
	isAfterGap := now.Sub(s.sampled) > maxGap
	s.sampled, s.knowsIO, s.knowsWaits = now, false, false
	// A cgroup that has gone must not go on with its last rates.
	s.list = slices.DeleteFunc(s.list, func(c *cgroup) bool {
		if isAfterGap {
			c.waited, c.refaulted, c.atLimit = stats.Series{}, stats.Series{}, stats.Series{}
		}
		return !s.read(c, disks, now)
	})
}

// relist keeps what is known of the cgroups that are still there.
func (s *cgroupSet) relist(n *node) {
	// Each device with I/O has a line of under 200 bytes, or up to seven short ones in cgroup v1.
	s.buffer = slices.Grow(s.buffer[:0], 64<<10)[:64<<10]
	root := s.mount
	_, err := os.Stat(root + "/blkio")
	s.isV1 = err == nil
	if s.isV1 {
		root += "/blkio"
	}
	before := map[string]*cgroup{}
	for _, c := range s.list {
		before[c.folder] = c
	}
	s.list = nil
	s.owners.Walk(root, func(folder, podUID, unit string) {
		// A cgroup's counters include those of all cgroups beneath it, so the list must not have one inside another. Walk visits
		// parents first. A unit inside a listed cgroup is left out, and a pod inside a listed unit takes that unit's place.
		isInside := len(s.list) > 0 && strings.HasPrefix(folder, s.list[len(s.list)-1].folder+"/")
		if isInside && podUID == "" {
			return
		} else if isInside {
			s.list = s.list[:len(s.list)-1]
		}
		c := cmp.Or(before[folder], &cgroup{folder: folder, podUID: podUID, on: map[string]*meter{}})
		c.IOParty = api.IOParty{Kind: api.IOUnit, Name: unit}
		if podUID != "" {
			c.IOParty = api.IOParty{Kind: api.IOPod, Name: n.podName(podUID)}
		}
		s.list = append(s.list, c)
	})
}

func (n *node) podName(uid string) string {
	if pod := n.Cluster.Pods[types.UID(uid)]; pod != nil {
		return pod.Namespace + "/" + pod.Name
	}
	return uid
}

// read samples one cgroup, and reports whether the kernel had anything on it.
func (s *cgroupSet) read(c *cgroup, disks []*disk, now time.Time) bool {
	read := readIOStat
	if s.isV1 {
		read = readBlkio
	}
	byDevice, hasIO := read(c.folder, s.buffer)
	waited, hasWaits := readPressure(c.folder+"/io.pressure", s.buffer)
	s.knowsIO, s.knowsWaits = s.knowsIO || len(byDevice) > 0, s.knowsWaits || hasWaits
	c.waited.Observe(now, int64(waited))
	c.total = api.IOCount{Waited: waited}
	for _, d := range disks {
		// Depending on the kernel, a request to a device on top of the disk is counted there, on the disk, or on both.
		var above api.IOCount
		for _, number := range d.above {
			above = sum(above, byDevice[number])
		}
		if count := larger(byDevice[d.number], above); count != (api.IOCount{}) {
			m := cmp.Or(c.on[d.name], &meter{})
			m.observe(now, count)
			c.on[d.name] = m
		} else {
			delete(c.on, d.name)
		}
	}
	// This includes the disks that have left the node, so that the total does not fall.
	for _, m := range c.on {
		c.total = sum(c.total, m.count)
	}
	s.readMemory(c, disks, now)
	return hasIO || hasWaits
}

// readMemory reads the memory counters of a cgroup that spends time on a slow disk. They answer two questions: whether
// it rereads files that its memory limit has pushed out of the cache (c.refaulted and c.atLimit), and whether it waits
// for its own writes (c.queued).
func (s *cgroupSet) readMemory(c *cgroup, disks []*disk, now time.Time) {
	// These are the requests and bytes that the cgroup has under way on slow disks, on average. Each is a rate times
	// the latency: 50 reads a second that take 10 ms each make 0.5 under way.
	var reads, writes, writeBytes float64
	for _, d := range disks {
		if c.on[d.name] != nil && isSlow(d.activity) {
			rates, latency := c.ratesOn(d), *d.activity.LatencySeconds
			reads, writes, writeBytes = reads+rates.Reads*latency, writes+rates.Writes*latency, writeBytes+rates.WriteBytes*latency
		}
	}
	c.queued = 0
	if s.isV1 || reads+writes < leastWaitShown {
		c.refaulted, c.atLimit = stats.Series{}, stats.Series{}
		return
	}
	memory, events := readText(c.folder+"/memory.stat", s.buffer), readText(c.folder+"/memory.events", s.buffer)
	c.refaulted.Observe(now, field(memory, "workingset_refault_file")*int64(os.Getpagesize()))
	c.atLimit.Observe(now, field(events, "max")+field(events, "high"))
	// Reads always count as waiting. Writes count only if they are direct, since nobody waits for what the kernel writes back from
	// the cache. Bytes that are being written back show in memory.stat as dirty or under writeback. So if those are under half of
	// the bytes under way, the writes are taken to be direct.
	c.queued = reads
	if memory != "" && float64(field(memory, "file_dirty")+field(memory, "file_writeback")) < writeBytes/2 {
		c.queued += writes
	}
}

// waitShare returns the share of the time, from 0 to 1, in which the cgroup has waited for I/O. The kernel's
// io.pressure gives that, but misses a program that waits for asynchronous I/O, as many databases do. So c.queued
// counts if it is larger: with 0.5 requests under way on average, the cgroup is taken to wait half of the time.
func (c *cgroup) waitShare() float64 {
	return min(max(rateOf(&c.waited)/float64(time.Second), c.queued), 1)
}

func (c *cgroup) ratesOn(d *disk) api.IORates {
	if m := c.on[d.name]; m != nil {
		return m.rates()
	}
	return api.IORates{}
}

// totals is keyed by the pod's UID.
func (s *cgroupSet) totals() map[string]api.IOCount {
	pods := map[string]api.IOCount{}
	for _, c := range s.list {
		if c.podUID != "" && s.knowsIO {
			pods[c.podUID] = sum(pods[c.podUID], c.total)
		}
	}
	return pods
}

// missing says what the kernel does not tell.
func (s *cgroupSet) missing() (gaps []string) {
	switch {
	case !s.knowsIO:
		gaps = append(gaps, "Who does the I/O: the kernel counts it for no pod or service in "+kubelet.CgroupMount+".")
	case s.isV1:
		gaps = append(gaps, "Whose the buffered writes are: cgroup v1 charges them to nobody.")
	}
	switch {
	case s.isV1:
		gaps = append(gaps, "Who waits, and so any verdict: that needs cgroup v2.")
	case !s.knowsWaits:
		gaps = append(gaps, "Who waits, and so any verdict: the kernel's pressure information is off. Boot it with psi=1.")
	}
	return gaps
}
