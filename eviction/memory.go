package eviction

import (
	"encoding/json"
	"maps"
	"time"
)

// Memory is what one plan hands to the next. Its zero value is ready, and it is never modified in
// place. Its JSON is for storing alone.
type Memory struct{ state memory }

type memory struct {
	// Disks is keyed by Disk.key.
	Disks map[string]diskMemory `json:"disks,omitempty"`
	// Awaited is the eviction whose space has not come back yet.
	Awaited *awaited `json:"reclaim,omitempty"`
	// FreedAt is when the wait for a victim's space last ended, or a pod that was leaving was found gone. Samples from
	// before then still include that space, so they are refused (gate.go).
	FreedAt time.Time `json:"freedAt,omitzero"`
	// Next is the UID of the pod that was chosen at ChosenAt. It is evicted only after it has been measured once more
	// (see confirm in decide.go).
	Next     string    `json:"next,omitempty"`
	ChosenAt time.Time `json:"chosenAt,omitzero"`
}

type diskMemory struct {
	// Newest is the time of the newest sample seen, so that one out of order can be told.
	Newest time.Time            `json:"newest,omitzero"`
	Pods   map[string]podMemory `json:"pods,omitempty"`
	// Crossed holds, for each eviction line that the disk is past, since when. The key is the line's signal, as in
	// "nodefs.available", or "nodefs.available soft" for a soft line.
	Crossed map[string]time.Time `json:"crossed,omitempty"`
	// Caps is keyed by the pod's UID.
	Caps map[string]podCap `json:"caps,omitempty"`
	episode
	leftovers
}

// leftovers is the space that stays on a disk after a pod has been stopped. It is remembered so that other pods are not
// evicted to make up for it (see spaceNeeded in space.go). It is forgotten once the pressure has ended and the disk is
// clear of each of its lines by at least the total that was left: by 2 GiB, if pods have left 2 GiB.
type leftovers struct {
	// LeftBehind has, by UID, what a pod had added to hostPaths and local volumes, or what did not come back of its
	// size after its eviction.
	LeftBehind map[string]int64 `json:"leftBehind,omitempty"`
	// HostPeak is the most that the host (all that is no pod's) has held since LeftBehind last rose. When the host
	// shrinks from that peak, somebody is taken to have deleted that much of what was left behind.
	HostPeak int64 `json:"hostPeak,omitempty"`
}

func (l *leftovers) total() (size int64) {
	for _, one := range l.LeftBehind {
		size += one
	}
	return size
}

// episode is what is forgotten when a disk's pressure ends.
type episode struct {
	// Listed has the UIDs of the pods that the kubelet would have evicted by ListedAt. See kubelet.go.
	Listed   []string  `json:"listed,omitempty"`
	ListedAt time.Time `json:"listedAt,omitzero"`
	// WritersSince and WritersUntil are the first and the last plan of the latest stretch in which each plan found a
	// growing pod that must be stopped. See noteWriters.
	WritersSince time.Time `json:"writersSince,omitzero"`
	WritersUntil time.Time `json:"writersUntil,omitzero"`
	// CoveredAt is the last time that no pod had to go for its space, because something else covered the shortfall or a
	// writer was being dealt with. Such an eviction waits for Settings.Patience after it (patience.go).
	CoveredAt time.Time `json:"coveredAt,omitzero"`
	// DoubtSince is when the present wait for better numbers began, and ReclaimingSince when the removal of garbage did.
	DoubtSince      time.Time `json:"waitingSince,omitzero"`
	ReclaimingSince time.Time `json:"reclaimingSince,omitzero"`
}

// noteLeftBehind raises a pod's entry in LeftBehind to size, and starts HostPeak anew. It changes a copy of the map,
// which the previous Memory shares.
func (l *leftovers) noteLeftBehind(uid string, size int64) {
	if size > l.LeftBehind[uid] {
		raised := map[string]int64{}
		maps.Copy(raised, l.LeftBehind)
		raised[uid], l.LeftBehind, l.HostPeak = size, raised, 0
	}
}

// noteWriters records that this plan has found a growing pod that must be stopped, and returns for how long plans have
// kept finding one. A break of up to Settings.Patience does not start the count anew.
func (e *episode) noteWriters(f *Facts) time.Duration {
	if f.Now.Sub(e.WritersUntil) > f.Settings.Patience {
		e.WritersSince = f.Now
	}
	e.WritersUntil, e.CoveredAt = f.Now, f.Now
	return f.Now.Sub(e.WritersSince)
}

// podMemory is the newest sample of a pod, which stands in for one that comes late.
type podMemory struct {
	Newest        time.Time `json:"newest,omitzero"`
	Size          int64     `json:"size,omitempty"`
	Growth        float64   `json:"growth,omitempty"`
	LastingGrowth float64   `json:"lastingGrowth,omitempty"`
	Added         int64     `json:"added,omitempty"`
	Lasting       int64     `json:"lasting,omitempty"`
	WasLeaving    bool      `json:"wasLeaving,omitempty"`
}

// MarshalJSON implements json.Marshaler.
func (m Memory) MarshalJSON() ([]byte, error) { return json.Marshal(m.state) }

// UnmarshalJSON implements json.Unmarshaler.
func (m *Memory) UnmarshalJSON(data []byte) error {
	*m = Memory{}
	return json.Unmarshal(data, &m.state)
}

// NeedsPods reports whether the next Facts must have the pods even if no disk is Near.
func (m Memory) NeedsPods() bool {
	for _, disk := range m.state.Disks {
		if len(disk.Caps) > 0 {
			return true
		}
	}
	return m.state.Awaited != nil
}

// Awaits reports whether the space of the last victim has yet to come back.
func (m Memory) Awaits() bool { return m.state.Awaited != nil }

// Evicted returns the memory after the first victim of a plan has been asked to go. Later plans then wait for its space
// (awaited.go). f is the facts that the plan was made from. A plan with no victim changes nothing.
func (m Memory) Evicted(f Facts, plan Plan) Memory {
	if len(plan.Victims) == 0 {
		return m
	}
	victim, disk := plan.Victims[0], plan.Pressure.Disk
	m.state.Next, m.state.ChosenAt = "", time.Time{}
	m.state.Awaited = &awaited{
		UID: victim.UID, Name: victim.Name, Disk: disk.key(), At: f.Now, Grace: plan.Grace,
		BackAt: usedByHostAnd(&f, &disk, victim.UID) - victim.Size + victim.Size/slackDivisor, Slack: victim.Size / slackDivisor,
	}
	return m
}

// Refused returns the memory after the eviction under way is known not to have happened.
func (m Memory) Refused() Memory {
	m.state.Awaited = nil
	return m
}
