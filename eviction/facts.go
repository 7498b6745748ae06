package eviction

import (
	"slices"
	"strings"
	"time"
)

// Facts is everything that a plan rests on. All its times are on one clock.
type Facts struct {
	Now      time.Time `json:"now"`
	Settings Settings  `json:"settings"`
	Disks    []Disk    `json:"disks"`
	// Pods may be left out while no disk is Near, unless Memory.NeedsPods.
	Pods []Pod `json:"pods"`
	// PodsProblem says why the list of pods may be out of date. While it is set, nobody is chosen.
	PodsProblem string `json:"podsProblem,omitempty"`
}

// Settings are the plan's limits in time.
type Settings struct {
	// MaxSampleAge is the age past which a sample is stale.
	MaxSampleAge time.Duration `json:"maxSampleAge"`
	// Horizon is how far ahead each pod's growth is projected, when pods are ranked.
	Horizon time.Duration `json:"horizon"`
	// Patience is how long the plan waits for better numbers before it evicts a pod that is not growing. It is also the
	// plan's measure of a brief moment: for less than this, a write or a pause does not count.
	Patience time.Duration `json:"patience"`
	// ReclaimTimeout is how long past a victim's grace period the plan waits for its space, and how long it waits
	// for garbage to be removed.
	ReclaimTimeout time.Duration `json:"reclaimTimeout"`
	// MaxGrace is the longest grace period that a victim gets.
	MaxGrace time.Duration `json:"maxGrace"`
	// Reclaim is true if the caller removes garbage when a plan says to.
	Reclaim bool `json:"reclaim,omitempty"`
}

// Resource is what a disk can run out of.
type Resource string

// The resources of a disk.
const (
	Bytes  Resource = "bytes"
	Inodes Resource = "inodes"
)

// Disk is one resource of one filesystem.
type Disk struct {
	// Device joins a pod's Usage to the filesystem.
	Device     string   `json:"device"`
	Mountpoint string   `json:"mountpoint"`
	Resource   Resource `json:"resource"`
	// Time is when the sample was begun. It is zero when a number of it is unknown.
	Time time.Time `json:"time,omitzero"`
	Free int64     `json:"free"`
	Used int64     `json:"used"`
	// Growth is by how much Used rises each second. Step is how much may come in one jump: a pod that writes 1 GiB
	// every 10 s gives a Growth of about 100 MiB and a Step of 1 GiB. Here and in Usage, growth that has ended is zero.
	Growth float64 `json:"growth"`
	Step   int64   `json:"step,omitempty"`
	// HostGrowth is the growth of what no pod has or writes.
	HostGrowth float64 `json:"hostGrowth,omitempty"`
	// Pulls is what the images that are being pulled hold.
	Pulls int64 `json:"pulls,omitempty"`
	// Untraced is recent growth that has been traced to no owner yet, and so may be any pod's.
	Untraced int64  `json:"untraced,omitempty"`
	Lines    []Line `json:"lines"`
	// Margin is how far above a hard line a disk that fills fast may be acted on. With a line at 10 GiB and a Margin of
	// 5 GiB, a writer may be stopped once less than 15 GiB is free.
	Margin int64 `json:"margin,omitempty"`
	// Backstop is what is free when it is too late: the kubelet's own hard line.
	Backstop int64 `json:"backstop,omitempty"`
	// Garbage is what can be freed now with no eviction. Nil means nothing.
	Garbage *Garbage `json:"garbage,omitempty"`
}

// Line is one threshold on one disk.
type Line struct {
	Signal Signal `json:"signal"`
	// Level is the least that must stay free. Once it is crossed, the pressure lasts until Reclaim
	// more than that is free.
	Level   int64 `json:"level"`
	Reclaim int64 `json:"reclaim,omitempty"`
	// A Soft line counts only once it has been crossed for Grace.
	Soft  bool          `json:"soft,omitempty"`
	Grace time.Duration `json:"grace,omitempty"`
	// PodGrace is the longest grace period that the kubelet gives a victim of a soft line. It raises Settings.MaxGrace.
	PodGrace time.Duration `json:"podGrace,omitempty"`
}

// target is the free space at which the pressure of a crossed line ends.
func (l Line) target() int64 { return l.Level + l.Reclaim }

// Garbage is the unused images and dead containers on a disk.
type Garbage struct {
	// Time is zero until they have been counted.
	Time time.Time `json:"time,omitzero"`
	Size int64     `json:"size"`
	// Partial is true while there may be more, since the disk has not been read to its end.
	Partial bool `json:"partial,omitempty"`
	// Young is the further size of the images that are too new to be removed yet.
	Young int64 `json:"young,omitempty"`
}

// Pod is one pod on the node.
type Pod struct {
	UID string `json:"uid"`
	// Name is "namespace/name".
	Name     string `json:"name"`
	Priority int32  `json:"priority,omitempty"`
	// Request is its request for ephemeral storage, in bytes.
	Request int64 `json:"request,omitempty"`
	// Grace is its own termination grace period.
	Grace time.Duration `json:"grace,omitempty"`
	// Protected says why the pod is never chosen, so that others go instead.
	Protected string `json:"protected,omitempty"`
	// Blocked says why the pod may not be evicted. If it is chosen, nobody goes.
	Blocked string `json:"blocked,omitempty"`
	// BackOff says why the pod should be evicted only if the disk cannot wait.
	BackOff string `json:"backOff,omitempty"`
	// BudgetUnknown is true until the pod's disruption budgets have been looked up.
	BudgetUnknown bool `json:"budgetUnknown,omitempty"`
	// GoneBy is set for a pod that is leaving already. Until then its space is on its way back.
	GoneBy time.Time `json:"goneBy,omitzero"`
	// Usage has at most one entry for each device.
	Usage []Usage `json:"usage,omitempty"`
}

// Usage is what evicting a pod would free on one filesystem.
type Usage struct {
	// Device is empty for a part that has not been found yet, and so may be on any filesystem.
	Device string `json:"device,omitempty"`
	// Time is that of the oldest part. It is zero when a part is unknown.
	Time            time.Time `json:"time,omitzero"`
	Bytes           int64     `json:"bytes,omitempty"`
	Inodes          int64     `json:"inodes,omitempty"`
	BytesPerSecond  float64   `json:"bytesPerSecond,omitempty"`
	InodesPerSecond float64   `json:"inodesPerSecond,omitempty"`
	// AddedBytes and AddedInodes are what that growth has come to so far.
	AddedBytes  int64 `json:"addedBytes,omitempty"`
	AddedInodes int64 `json:"addedInodes,omitempty"`
	// UnseenBytes is how much of Bytes the kubelet does not count: deleted files that are still open.
	UnseenBytes int64 `json:"unseenBytes,omitempty"`
	// Lasting is what the pod writes to hostPaths and local volumes. An eviction stops that, and frees none of it.
	Lasting Lasting `json:"lasting,omitzero"`
	// Cappable is true if the pod may be capped: its writes to this filesystem may be refused. Writing is true if it is
	// writing something at this moment that a cap would refuse, which its logs are not.
	Cappable bool `json:"cappable,omitempty"`
	Writing  bool `json:"writing,omitempty"`
}

// LastingWithin is how far back a pod's writes count in its Lasting.
const LastingWithin = 30 * time.Minute

// Lasting is what a pod has added to folders that outlast it, and how fast it does.
type Lasting struct {
	Bytes           int64   `json:"bytes,omitempty"`
	Inodes          int64   `json:"inodes,omitempty"`
	BytesPerSecond  float64 `json:"bytesPerSecond,omitempty"`
	InodesPerSecond float64 `json:"inodesPerSecond,omitempty"`
}

// watchAhead is how long before the expected pressure a disk counts as Near, so that the caller has fresh numbers of
// the pods by then.
const watchAhead = time.Minute

// Near reports whether the disk is under pressure, or may soon come under it.
func (d Disk) Near() bool {
	freeSoon := d.Free - d.Step - addedIn(watchAhead, max(d.Growth, 0))
	return slices.ContainsFunc(d.Lines, func(line Line) bool { return freeSoon < line.target()+d.Margin })
}

// key names a disk in Memory. It has the mount point because under project quotas one device can be several disks.
func (d Disk) key() string { return d.Device + " " + string(d.Resource) + " " + d.Mountpoint }

// splitKey undoes key.
func splitKey(key string) (device, mountpoint string) {
	device, rest, _ := strings.Cut(key, " ")
	_, mountpoint, _ = strings.Cut(rest, " ")
	return device, mountpoint
}

// on returns the pod's sample for a disk, and whether the pod may have anything there. If some part of the pod has not been found
// yet, it may be on this disk, so the sample has no numbers and no Time, and counts as missing.
func (p *Pod) on(d *Disk) (Standing, bool) {
	s, found := Standing{UID: p.UID, Name: p.Name, pod: p}, false
	for _, u := range p.Usage {
		switch u.Device {
		case "":
			return Standing{UID: p.UID, Name: p.Name, pod: p}, true
		case d.Device:
			s.Time, s.cappable, s.writing, found = u.Time, u.Cappable, u.Writing, true
			if d.Resource == Inodes {
				s.Size, s.Growth, s.lasting, s.lastingGrowth = u.Inodes, u.InodesPerSecond, u.Lasting.Inodes, u.Lasting.InodesPerSecond
				s.added = u.AddedInodes
			} else {
				s.Size, s.Growth, s.lasting, s.lastingGrowth = u.Bytes, u.BytesPerSecond, u.Lasting.Bytes, u.Lasting.BytesPerSecond
				s.added, s.unseen = u.AddedBytes, u.UnseenBytes
			}
			s.Growth = max(s.Growth, 0) + s.lastingGrowth
		}
	}
	return s, found
}
