// Package history keeps a node's incidents: episodes of disk pressure, stuck volumes and faults.
//
// A Recorder looks at the agent's report once a second. An Archive saves what it makes, on a goroutine of its own, since
// the disk that it writes to may be the one in trouble.
//
// The file has 128 slots of 128 KiB, each a gzip stream of JSON with a version (slot.go). A save goes to a free slot
// and is synced before the old one is reused, so a kill or a power cut leaves one of the two whole (file.go). A slot
// that is damaged, or that a later release wrote, costs no other incident (unread.go). If the file or its folder is
// removed, it is put back whole within 10 s. While the disk is frozen, the first 64 incidents wait in memory and
// nothing else waits, except the agent's exit, since the kernel holds the write.
//
// An incident keeps 100 notes, 100 decisions and 500 lost pods, and counts the rest as omitted. Of its decisions'
// records it keeps 20, those of evictions first. It has a disk's samples from up to 10 min before it began, thinned to
// 240 so that the fullest stay.
//
// A new agent goes on with an incident that was open less than 15 min before, and takes in the decision records that an
// agent without a history left in --run-dir (earlier.go). Each incident is also logged 2 min after its end, or when the
// agent stops (log.go).
package history

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/plimsoll-io/plimsoll/agent/api"
	"github.com/plimsoll-io/plimsoll/agent/internal/source"
	"github.com/plimsoll-io/plimsoll/agent/internal/store"
	"github.com/plimsoll-io/plimsoll/internal/beat"
	"github.com/plimsoll-io/plimsoll/internal/records"
)

const (
	lookInterval = time.Second
	// rejoinWithin is how soon trouble must come back to be the same incident. The kubelet's evictions can come that late.
	rejoinWithin = 2 * time.Minute
	// resumeWithin is the same for trouble that is still there after the agent has been away.
	resumeWithin = 15 * time.Minute
	// longest is when an incident is closed and a new one begun, so that a lasting one does not hide last night.
	longest = 12 * time.Hour
	// maxOpen bounds the volumes and claims that have an incident at once.
	maxOpen = 32
	// loadTimeout is how long the recorder waits for the earlier incidents before it starts without them.
	loadTimeout = 5 * time.Second
)

// Recorder turns what the agent sees into incidents. A nil Recorder keeps nothing.
type Recorder struct {
	archive *Archive
	log     *slog.Logger
	latest  atomic.Pointer[moment]
	// troubled is the latest moment with a sign since the last look, so that trouble between two looks is not missed.
	troubled atomic.Pointer[moment]
	decided  chan records.Record
	losses   losses

	mu     sync.Mutex
	open   map[topic]*openIncident
	trails map[string]*trail // by device number
	// reclaimNoted is the time of the last removal of garbage that an incident has.
	reclaimNoted time.Time
}

// NewRecorder returns a Recorder that keeps its incidents in archive, and logs each at its end.
func NewRecorder(archive *Archive, log *slog.Logger) *Recorder {
	return &Recorder{
		archive: archive, log: log, decided: make(chan records.Record, 64), losses: newLosses(),
		open: map[topic]*openIncident{}, trails: map[string]*trail{},
	}
}

// Update takes each tick's report. It never blocks, and must be called from one goroutine.
func (r *Recorder) Update(node source.Facts, report *api.Report) {
	if r == nil {
		return
	}
	m := &moment{report, node.Cluster}
	r.latest.Store(m)
	if len(m.signs()) > 0 {
		r.troubled.Store(m)
	}
	r.losses.update(node, report)
}

// Decided takes the record of an eviction decision. It never blocks.
func (r *Recorder) Decided(record records.Record) {
	if r == nil {
		return
	}
	select {
	case r.decided <- record:
	default:
	}
}

// Run records until ctx ends, and then saves what is open. It first takes in those of the records in earlier that the history lacks.
func (r *Recorder) Run(ctx context.Context, earlier *store.Store) {
	started := time.Now()
	saving, stopSaving := context.WithCancel(context.WithoutCancel(ctx))
	var saver sync.WaitGroup
	saver.Go(func() { r.archive.Run(saving) })
	defer saver.Wait()
	defer stopSaving()

	select {
	case <-r.archive.loaded:
		r.resume(ctx, started)
		r.importRecords(earlier, started)
	case <-time.After(loadTimeout):
	case <-ctx.Done():
	}
	for more := true; more; {
		more = beat.Sleep(ctx, beat.Next(lookInterval))
		r.catchUp(!more)
	}
}

// catchUp looks at what Update has been given since the last call.
func (r *Recorder) catchUp(final bool) {
	troubled, m := r.troubled.Swap(nil), r.latest.Load()
	if troubled != nil && troubled != m {
		r.look(*troubled, false)
	}
	if m != nil {
		r.look(*m, final)
	}
}

// look brings the open incidents up to date with one moment, which is the report of one tick. A sign of trouble in it
// (signs.go) begins or prolongs the incident of its topic, and an incident with no sign ends. With final, the agent is
// stopping, and every open incident is saved and logged.
func (r *Recorder) look(m moment, final bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	now := m.report.Time
	r.closeFinished(now)
	present := map[topic][]sign{}
	for _, s := range m.signs() {
		present[s.topic] = append(present[s.topic], s)
	}
	r.addEvents(m.report)
	for t, signs := range present {
		// The node's own troubles are few, and are recorded however many volumes have an incident.
		isOfTheNode := t == pressure || faults[api.ConditionType(t.subject)] != ""
		if r.open[t] != nil || len(r.open) < maxOpen || isOfTheNode {
			r.incidentOf(t, signs[0].since, now).see(signs, now)
		}
	}
	r.followDisks(m.report)
	for t, s := range r.open {
		if present[t] == nil && !m.unsure(t) {
			s.seeNoSign(now)
		}
		if t == pressure && s.Ended.IsZero() && !m.cluster.Current() {
			// The kubelet's evictions are learnt from the API server, so some may be missed.
			s.LossesUnseen = true
		}
		if s.isDue(now, final) {
			s.noteWorkloads(m.report.Pods)
			r.save(s, now)
		}
		if final && !s.Interrupted {
			r.logEnd(s)
		}
	}
}

// addEvents adds what has happened since the last look: eviction decisions, the kubelet's evictions, and removals of garbage.
func (r *Recorder) addEvents(report *api.Report) {
	for len(r.decided) > 0 {
		record := <-r.decided
		r.incidentOf(pressure, record.Time, record.Time).addDecision(record)
	}
	for len(r.losses.found) > 0 {
		e := <-r.losses.found
		s := r.incidentOf(e.topic, e.pod.Time, e.pod.Time)
		s.addLostPod(e.pod)
		s.noteWorkload(e.pod.Pod, e.workload)
	}
	if n := report.Eviction.Reclaimed; n != nil && !n.Time.Equal(r.reclaimNoted) {
		r.reclaimNoted = n.Time
		r.incidentOf(pressure, n.Time, n.Time).note(n.Time, n.Text)
	}
}

func latest(times ...time.Time) time.Time { return slices.MaxFunc(times, time.Time.Compare) }

func (r *Recorder) save(s *openIncident, now time.Time) {
	r.archive.save(s.snapshot())
	s.hasNews, s.savedAt = false, now
}

// incidentOf returns a topic's open incident, or begins one, and notes that its trouble is there now.
func (r *Recorder) incidentOf(t topic, since, now time.Time) *openIncident {
	s := r.open[t]
	if s == nil {
		if since.IsZero() || since.After(now) {
			since = now
		}
		// The trouble may have begun days ago. An incident that was dated back so far would be closed at the next look for being
		// older than longest. Nor may it reach back into an earlier incident of the same topic.
		since = latest(since, now.Add(-longest/2))
		known := r.archive.listWith(r.snapshots())
		for _, before := range known {
			if (topic{before.Kind, before.Subject}) == t && before.LastSeen.Before(now) {
				since = latest(since, before.LastSeen)
			}
		}
		s = &openIncident{Incident: api.Incident{ID: newID(known, now), Kind: t.kind, Subject: t.subject, Began: since}, hasNews: true}
		r.open[t] = s
	}
	s.seeTrouble(now)
	return s
}

// newID returns the time as an ID, such as 20260314-031500. Further incidents of that second get -2, -3 and so on after
// it.
func newID(known []api.Incident, now time.Time) string {
	second := now.UTC().Format("20060102-150405")
	id := second
	for n := 2; slices.ContainsFunc(known, func(i api.Incident) bool { return i.ID == id }); n++ {
		id = fmt.Sprintf("%s-%d", second, n)
	}
	return id
}

// closeFinished lets go of the incidents that can no longer change. openIncident (open.go) describes their states.
func (r *Recorder) closeFinished(now time.Time) {
	for t, s := range r.open {
		switch {
		case s.Interrupted:
			isTooOld := now.Sub(s.LastSeen).Abs() > resumeWithin
			hasStayedQuiet := !s.quietSince.IsZero() && now.Sub(s.quietSince) > rejoinWithin
			if isTooOld || hasStayedQuiet {
				r.logEnd(s)
				delete(r.open, t)
			}
		case s.Ended.IsZero() && now.Sub(s.Began) > longest && now.Sub(s.LastSeen) < rejoinWithin:
			s.note(now, "It had not ended, and goes on as the next incident.")
			s.Ended = now
			fallthrough
		case !s.Ended.IsZero() && now.Sub(s.Ended) > rejoinWithin:
			r.save(s, now)
			r.logEnd(s)
			delete(r.open, t)
		}
	}
}

// followDisks keeps the trail of each node disk, and adds it to the incident of pressure if there is one.
func (r *Recorder) followDisks(report *api.Report) {
	s := r.open[pressure]
	during := s != nil && !s.Interrupted
	trails := map[string]*trail{}
	for _, fs := range report.Filesystems {
		if !fs.IsNodeDisk() || trails[fs.DeviceNumber] != nil {
			continue
		}
		t := cmp.Or(r.trails[fs.DeviceNumber], &trail{})
		trails[fs.DeviceNumber] = t
		if !fs.HasFreshSample() {
			continue
		}
		t.sample(fs, report.Time)
		if ledger, found := report.DiskOn(fs.DeviceNumber); found {
			t.follow(ledger, report.Time, during)
		}
		if during {
			disk := diskOf(&s.Details, fs.Mountpoint)
			disk.Short = disk.Short || isShort(fs)
			addTrail(disk, t, report, fs.DeviceNumber)
		}
	}
	r.trails = trails
}

func (r *Recorder) snapshots() []api.Incident {
	var list []api.Incident
	for _, s := range r.open {
		list = append(list, s.snapshot())
	}
	return list
}
