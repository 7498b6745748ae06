package stats

import (
	"cmp"
	"context"
	"io"
	"slices"
	"sync"
	"time"

	"github.com/plimsoll-io/plimsoll/internal/beat"
	"github.com/plimsoll-io/plimsoll/internal/linux/block"
	"github.com/plimsoll-io/plimsoll/internal/linux/fusectl"
	"github.com/plimsoll-io/plimsoll/stats/internal/probe"
)

const (
	defaultFastInterval = 50 * time.Millisecond
	// localInterval is how often other local filesystems are probed, and how often a local one is checked for a FaultKind.
	localInterval = time.Second
	// stopGrace is how long Run waits at its end for outstanding calls. Only one on a dead mount takes longer.
	stopGrace = 100 * time.Millisecond
)

// SamplerOptions configures a Sampler.
type SamplerOptions struct {
	Host Host
	// MaxAge is the age at which a local filesystem's sample is stale. A remote one's is stale after
	// two intervals.
	MaxAge time.Duration
	// FastInterval is the Sampler's tick, and how often the filesystems of Focus.Fast are probed. Zero is 50 ms.
	FastInterval time.Duration
	// RestInterval, unless it is zero, is the tick while no probe is slow and no FUSE request waits. The caller then decides
	// by CatchUp how much more often those filesystems are probed.
	RestInterval time.Duration
	// RemoteInterval is how often network and FUSE mounts are probed. Zero is never.
	RemoteInterval time.Duration
	// ProbeFUSE allows probes of FUSE mounts, which may be impossible to kill.
	ProbeFUSE bool
	// Helper is the command of a process that calls ServeProbes. Network and FUSE mounts are touched
	// only from there.
	Helper []string
	// Exclude, if set, picks the mounts to leave out.
	Exclude func(Mount) bool
}

// ServeProbes is the body of a Sampler's helper process. It returns when in closes.
func ServeProbes(in io.Reader, out io.Writer) error { return probe.Serve(in, out) }

// Sampler measures every filesystem in a mount table, by probes: calls of statfs. At most one is outstanding on each
// filesystem, and only CatchUp waits for one. This file has the loop and the list of filesystems. choose.go picks their
// mounts, and probes.go makes the probes.
type Sampler struct {
	opts SamplerOptions
	// Killing a helper ends its network calls but may not end its FUSE calls, so they do not share one.
	network, fuse probe.Helper
	control       fusectl.Control
	faults        faultFinder
	stalls        stallWatcher
	running       sync.WaitGroup
	updated       beat.Alarm

	// mu guards all below, and the targets' fields.
	mu sync.Mutex
	// table and focus are from the last Update. changed is true until Run has chosen the targets from them.
	table   *Table
	focus   Focus
	changed bool
	// targets has one record for each filesystem, in the order of the mount points.
	targets []*target
	// byKey also keeps an unmounted filesystem for as long as a call on it is outstanding.
	byKey map[filesystemKey]*target
	// fast has the local targets of Focus.Fast, and backlog the other local ones that are due and wait for a worker.
	fast, backlog []*target
	workers       int
	backlogMoved  bool // a worker has ended a probe since the last tick
}

// NewSampler returns a Sampler that measures nothing until Update and Run are called.
func NewSampler(opts SamplerOptions) *Sampler {
	opts.FastInterval = cmp.Or(opts.FastInterval, defaultFastInterval)
	s := &Sampler{opts: opts, updated: make(beat.Alarm, 1), control: fusectl.Control{Fallback: opts.Host.Path(fusectl.Dir)}}
	s.faults = faultFinder{host: opts.Host, ext4Errors: map[string]ext4Errors{}}
	s.stalls = stallWatcher{host: opts.Host, reader: block.Reader{MapperControl: opts.Host.Path(block.MapperControl)}}
	s.network = probe.Helper{Command: opts.Helper, Go: s.running.Go}
	s.fuse = probe.Helper{Command: opts.Helper, Go: s.running.Go}
	return s
}

// Update sets what to sample. It is cheap when nothing has changed.
func (s *Sampler) Update(table *Table, focus Focus) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if table != s.table || !slices.Equal(focus.Fast, s.focus.Fast) || !slices.Equal(focus.Avoid, s.focus.Avoid) {
		s.table, s.changed = table, true
		s.updated.Ring()
		s.focus = Focus{Fast: slices.Clone(focus.Fast), Avoid: slices.Clone(focus.Avoid)}
	}
}

// Filesystems returns what is known at now, in the order of the mount points.
func (s *Sampler) Filesystems(now time.Time) []Filesystem {
	s.mu.Lock()
	defer s.mu.Unlock()
	list := make([]Filesystem, 0, len(s.targets))
	// Under project quotas each mounted folder is a target of its own. Say /var/lib/kubelet is in Focus.Fast, and is a
	// bind mount with no quota from the filesystem at /data. It has the numbers of /data, so only /data is listed (see
	// isDuplicate). That entry then shows the folder in its Folders, and takes the folder's sample, which is the
	// fresher one.
	fastDuplicates := map[Device][]*target{}
	for _, t := range s.targets {
		if len(t.fast) > 0 && s.isDuplicate(t) {
			fastDuplicates[t.key.device] = append(fastDuplicates[t.key.device], t)
		}
	}
	for _, t := range s.targets {
		if s.isDuplicate(t) {
			continue
		}
		sampled, folders := t, t.fast
		for _, folder := range fastDuplicates[t.key.device] {
			if t.key.root == "/" {
				sampled, folders = folder, slices.Concat(folders, folder.fast)
			}
		}
		maxAge := s.opts.MaxAge
		if t.kind != Local {
			maxAge = 2 * s.opts.RemoteInterval
		}
		fs := sampled.status(now, maxAge, s.whyNotProbed(sampled), s.stalls.stallOf(t.key.device))
		fs.Mount, fs.Folders = t.shown, folders
		list = append(list, fs)
	}
	return list
}

// isDuplicate reports whether t only repeats the numbers of its whole filesystem. Under project quotas each mounted
// folder is a target (see filesystemKey), and is listed once a sample shows a size of its own. An NFS target is never a
// duplicate: its key has a source, such as server:/export, so none has the root "/".
func (s *Sampler) isDuplicate(t *target) bool {
	if t.key.root == "" || t.key.root == "/" {
		return false
	}
	whole := s.byKey[filesystemKey{t.key.device, "/"}]
	if whole == nil {
		return false
	}
	if t.space.Time.IsZero() {
		return true
	}
	// The number of inodes of an XFS follows its free space, so two samples of it need not agree.
	inodesAgree := t.shown.FSType == "xfs" || t.space.Inodes == whole.space.Inodes
	return t.space.CapacityBytes == whole.space.CapacityBytes && inodesAgree
}

// Run samples until ctx ends. It does not wait for calls that hang.
func (s *Sampler) Run(ctx context.Context) {
	s.running.Go(func() { s.stalls.run(ctx, s.mounts) })
	for ctx.Err() == nil {
		s.applyUpdate()
		tick := s.opts.FastInterval
		if isBusy := s.startDue(time.Now()); !isBusy {
			tick = cmp.Or(s.opts.RestInterval, tick)
		}
		s.updated.Sleep(ctx, beat.Next(tick))
	}
	s.mu.Lock()
	s.fast = nil // From here on CatchUp starts no probe.
	s.mu.Unlock()
	s.network.Close()
	s.fuse.Close()
	grace, allEnded := context.WithTimeout(context.Background(), stopGrace)
	go func() { s.running.Wait(); allEnded() }()
	<-grace.Done()
	s.control.Close()
}

// mounts returns one mount of each filesystem that is sampled.
func (s *Sampler) mounts() (mounts []Mount) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, t := range s.targets {
		mounts = append(mounts, t.shown)
	}
	return mounts
}

// applyUpdate chooses the targets again if Update has changed the table or the focus.
func (s *Sampler) applyUpdate() {
	s.mu.Lock()
	table, focus, changed := s.table, s.focus, s.changed
	s.changed = false
	s.mu.Unlock()
	if changed && s.replaceTargets(choose(table, focus, s.opts.Exclude)) {
		s.network.Interrupt()
	}
}

// replaceTargets makes a target of each choice, with the history that it had. It reports whether a network probe is
// outstanding on a filesystem that has gone or may no longer be probed. That probe would keep it from being freed.
func (s *Sampler) replaceTargets(choices []choice) (interrupt bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	old := s.byKey
	s.fast, s.backlog = nil, nil
	s.targets, s.byKey = make([]*target, 0, len(choices)), make(map[filesystemKey]*target, len(choices))
	for _, c := range choices {
		t := old[c.key]
		// The kernel reuses device numbers, so another source or type under a known key is a new filesystem. It cannot
		// be while a probe is outstanding, since that keeps the old one and its number alive.
		looksNew := t != nil && (t.shown.Source != c.shown.Source || t.shown.FSType != c.shown.FSType)
		if t == nil || looksNew && t.started.IsZero() {
			t = &target{answered: new(beat.Mark)}
		}
		if t.probed != c.probed || len(t.fast) != len(c.fast) {
			t.due = time.Time{}
		}
		hasForbiddenProbe := !t.started.IsZero() && t.kind == Network && c.noProbe != ""
		interrupt = interrupt || hasForbiddenProbe
		t.choice = c
		s.targets, s.byKey[c.key] = append(s.targets, t), t
		if t.kind == Local && len(t.fast) > 0 {
			s.fast = append(s.fast, t)
		}
	}
	for key, t := range old {
		if s.byKey[key] == nil && !t.started.IsZero() {
			s.byKey[key] = t
			interrupt = interrupt || t.kind == Network
		}
	}
	return interrupt
}
