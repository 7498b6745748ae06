package eviction

import (
	"encoding/json"
	"time"
)

// Memory is what one plan hands to the next. Its zero value is ready, and it is never modified in
// place. Its JSON is for storing alone.
type Memory struct{ state memory }

type memory struct {
	Disks map[string]diskMemory `json:"disks,omitempty"`
	// Awaited is the eviction whose space has not come back yet.
	Awaited *awaited `json:"reclaim,omitempty"`
	// FreedAt is when the last victim's space was found to be back.
	FreedAt time.Time `json:"freedAt,omitzero"`
	// Next is the pod that was chosen at ChosenAt, and is being measured once more.
	Next     string    `json:"next,omitempty"`
	ChosenAt time.Time `json:"chosenAt,omitzero"`
}

type diskMemory struct {
	// Newest is the time of the newest sample seen, so that one out of order can be told.
	Newest time.Time            `json:"newest,omitzero"`
	Pods   map[string]podMemory `json:"pods,omitempty"`
	// Crossed holds, for each line that is crossed, since when.
	Crossed map[string]time.Time `json:"crossed,omitempty"`
	// Since is when the disk crossed a line or came within the margin, and MostFree the most that has been free since.
	Since    time.Time `json:"since,omitzero"`
	MostFree int64     `json:"freeThen,omitempty"`
	// The histories have been kept since WatchedSince. They are dropped once the disk has not been Near for longSpan.
	WatchedSince time.Time `json:"watchedSince,omitzero"`
	NearAt       time.Time `json:"nearAt,omitzero"`
	Host         history   `json:"host,omitempty"`
	// DoubtSince is when the present wait for better numbers began, and ReclaimingSince when the removal of garbage did.
	DoubtSince      time.Time `json:"waitingSince,omitzero"`
	ReclaimingSince time.Time `json:"reclaimingSince,omitzero"`
	// Caps is keyed by the pod's UID. RoomSince is since when the disk has had room enough to lift them.
	Caps      map[string]podCap `json:"caps,omitempty"`
	RoomSince time.Time         `json:"roomSince,omitzero"`
}

type podMemory struct {
	// Newest, Size and Growth are the newest sample seen, which stands in for one that comes late.
	Newest  time.Time `json:"newest,omitzero"`
	Size    int64     `json:"size,omitempty"`
	Growth  float64   `json:"growth,omitempty"`
	History history   `json:"history,omitempty"`
	// SizeAtLine is the least that it has had since just before diskMemory.Since.
	SizeAtLine int64 `json:"sizeAtLine,omitempty"`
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
		if !disk.WatchedSince.IsZero() {
			return true
		}
	}
	return m.state.Awaited != nil
}

// Awaits reports whether the space of the last victim has yet to come back.
func (m Memory) Awaits() bool { return m.state.Awaited != nil }

// Evicted returns the memory after the first victim of a plan, which f gave, is asked to go. A plan
// with no victim changes nothing.
func (m Memory) Evicted(f Facts, plan Plan) Memory {
	if len(plan.Victims) == 0 {
		return m
	}
	victim, disk := plan.Victims[0], plan.Pressure.Disk
	m.state.Next, m.state.ChosenAt = "", time.Time{}
	m.state.Awaited = &awaited{
		UID: victim.UID, Name: victim.Name, Disk: disk.key(), At: f.Now, Grace: plan.Grace,
		BackAt: usedByHostAnd(&f, &disk, victim.UID) - victim.Size + victim.Size/slackDivisor,
	}
	return m
}

// Refused returns the memory after the eviction under way is known not to have happened.
func (m Memory) Refused() Memory {
	m.state.Awaited = nil
	return m
}
