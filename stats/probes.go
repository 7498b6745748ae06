package stats

import (
	"context"
	"errors"
	"time"

	"golang.org/x/sys/unix"

	"github.com/plimsoll-io/plimsoll/stats/internal/probe"
)

// This file starts the Sampler's probes and records their results. A probe is one call of statfs on a target, which is
// one filesystem (filesystem.go). Any probe can hang, so none runs on the Sampler's own loop:
//
//   - A remote filesystem, or a local one of Focus.Fast, gets a goroutine for each probe.
//   - The other local ones, of which there may be hundreds, wait in a backlog for a worker. There is one worker until a
//     whole tick goes by with no probe finished. Then the workers are doubled, to get past those that hang.
//   - A FUSE mount that is not probed has its queue of requests read instead (fusequeue.go).

// whyNotProbed says why t is not probed, or returns "" if it is.
func (s *Sampler) whyNotProbed(t *target) string {
	switch {
	case t.noProbe != "":
		return t.noProbe
	case t.kind == FUSE && !s.opts.ProbeFUSE:
		return "FUSE mounts are not probed"
	case t.kind != Local && s.opts.RemoteInterval <= 0:
		return "remote mounts are not probed"
	}
	return ""
}

func (s *Sampler) interval(t *target) time.Duration {
	switch {
	case t.kind != Local:
		return s.opts.RemoteInterval
	case len(t.fast) > 0:
		return s.opts.FastInterval
	}
	return localInterval
}

// startDue starts each probe that is due, or for a FUSE mount that is not probed, each reading of its queue.
// It reports whether something has to be looked at again soon.
func (s *Sampler) startDue(now time.Time) (isBusy bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	// The backlog is filled only when it is empty, so that no target is in it twice.
	wasEmpty := len(s.backlog) == 0
	isBusy = !wasEmpty
	for _, t := range s.targets {
		isBusy = isBusy || t.queue.waiting > 0
		switch {
		case s.whyNotProbed(t) != "" && t.shown.Kind() == FUSE && !now.Before(t.queue.due):
			t.queue.due = now.Add(time.Hour) // No second reading starts until readFUSEQueue sets the real time.
			device := t.shown.Device
			s.running.Go(func() { s.readFUSEQueue(t, device) })
		case !s.isDue(t, now): // There is nothing to start.
		case t.kind != Local || len(t.fast) > 0:
			s.running.Go(s.begin(t, now))
		case wasEmpty:
			s.backlog = append(s.backlog, t)
		}
	}
	// One worker is enough until a probe hangs. A goroutine for each probe would have Go start a thread for each slow one.
	workersAreStuck := !wasEmpty && !s.backlogMoved
	if len(s.backlog) > 0 && (s.workers == 0 || workersAreStuck) {
		for range min(max(s.workers, 1), len(s.backlog)) {
			s.workers++
			s.running.Go(s.work)
		}
	}
	s.backlogMoved = false
	return isBusy
}

func (s *Sampler) isDue(t *target, now time.Time) bool {
	return t.started.IsZero() && !now.Before(t.due) && s.whyNotProbed(t) == ""
}

// work makes the probes in the backlog, until it is empty.
func (s *Sampler) work() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for len(s.backlog) > 0 {
		t, now := s.backlog[0], time.Now()
		s.backlog = s.backlog[1:]
		if s.isDue(t, now) {
			measure := s.begin(t, now)
			s.mu.Unlock()
			measure()
			s.mu.Lock()
			s.backlogMoved = true
		}
	}
	s.workers--
}

// begin marks a probe as outstanding. The caller must call measure, without the mutex.
func (s *Sampler) begin(t *target, now time.Time) (measure func()) {
	// Both intervals are shortened by half a tick. Otherwise a tick that came after 999 ms would find a probe that is
	// due each second not yet due, and leave it for the next tick.
	t.started, t.due = now, now.Add(s.interval(t)-s.opts.FastInterval/2)
	checkFault := now.Sub(t.faultChecked) >= localInterval-s.opts.FastInterval/2
	if checkFault {
		t.faultChecked = now
	}
	chosen := t.choice
	return func() {
		s.measure(t, chosen, checkFault)
		t.answered.Set(now)
	}
}

// CatchUp probes each local filesystem of Focus.Fast that has no probe from since or later, and waits for the answers until
// ctx ends. It does not wait for one that hangs. It returns the latest sample of each.
func (s *Sampler) CatchUp(ctx context.Context, since time.Time) []Space {
	s.mu.Lock()
	fast, now, awaited := s.fast, time.Now(), make([]time.Time, len(s.fast))
	for i, t := range fast {
		if t.started.IsZero() && !t.answered.Reached(since) && s.whyNotProbed(t) == "" {
			s.running.Go(s.begin(t, now))
		}
		// A probe that has been outstanding for FastInterval may be hung. For such a target, and for one with no probe under way,
		// awaited stays zero, for which Wait returns at once.
		if now.Sub(t.started) < s.opts.FastInterval {
			awaited[i] = t.started
		}
	}
	s.mu.Unlock()
	for i, t := range fast {
		t.answered.Wait(ctx, awaited[i])
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	spaces := make([]Space, len(fast))
	for i, t := range fast {
		spaces[i] = t.space
	}
	return spaces
}

// measure probes one filesystem and stores the result in t. c is a copy of t's choice, which may change meanwhile.
func (s *Sampler) measure(t *target, c choice, checkFault bool) {
	// A local filesystem is probed in this process, and any other by the helper process for its kind.
	call := [...]func(probe.Target) (unix.Statfs_t, error){Local: probe.Local, Network: s.network.Probe, FUSE: s.fuse.Probe}[c.kind]
	started := time.Now()
	statfs, err := call(probe.Target{Path: s.opts.Host.Path(c.probed.Point), MountID: c.probed.ID})
	fault := faultOfError(c.probed, err)
	if err == nil && c.kind == Local && checkFault {
		fault = s.faults.find(c.probed, statfs.Flags&unix.ST_RDONLY != 0)
	}

	s.mu.Lock()
	defer s.mu.Unlock()
	t.started = time.Time{}
	t.helperErr = nil
	if errors.Is(err, probe.ErrHelper) {
		t.helperErr = err
	}
	if t.helperErr != nil || errors.Is(err, probe.ErrMoved) || errors.Is(err, probe.ErrInterrupted) {
		// Nothing was learned of the filesystem, so its sample ages and the probe is soon tried again.
		if t.hungSince.IsZero() && time.Since(started) > hungAfter {
			t.hungSince = started
		}
		t.due = time.Now().Add(min(s.interval(t), localInterval))
		return
	}
	t.hungSince, t.err = time.Time{}, err
	if checkFault || err != nil {
		t.fault = fault
	}
	if err == nil {
		t.space = spaceOf(started, statfs)
	}
	// A sample has the time at which its probe started, so after a slow answer the next probe is due at once.
	if time.Since(started) > hungAfter {
		t.due = time.Time{}
	}
}
