package api

import (
	"context"
	"encoding/json"
	"net/url"
	"time"
)

// LastIncident stands for the ID of the newest incident. An IncidentKind stands for the newest of that kind.
const LastIncident = "last"

// History lists a node's incidents.
type History struct {
	// Node is the name of the node on which the incidents happened.
	Node string `json:"node"`
	// Problem says why new incidents are not being saved, if so.
	Problem string `json:"problem,omitempty"`
	// Unread says what of the history's file could not be read, if anything. Some incidents may then be missing, or
	// lack their end.
	Unread string `json:"unread,omitempty"`
	// Incidents has the oldest first. They have no details, except that a search gives the lost pods that it picked.
	Incidents []Incident `json:"incidents"`
	// Omitted counts the older incidents that a search found and had no room for.
	Omitted int `json:"omitted,omitempty"`
}

// IncidentKind says what went wrong.
type IncidentKind string

// The kinds of incident.
const (
	IncidentDiskPressure  IncidentKind = "DiskPressure"  // A node disk was near or past its eviction line.
	IncidentLimitExceeded IncidentKind = "LimitExceeded" // The kubelet evicted pods for their own storage limits.
	IncidentStuckVolume   IncidentKind = "StuckVolume"   // A volume would not arrive or leave.
	IncidentFault         IncidentKind = "Fault"         // A filesystem, a claim or the kubelet failed or hung.
	IncidentSlowDisk      IncidentKind = "SlowDisk"      // Pods waited for a disk that was saturated.
)

// Incident is one episode of trouble on a node.
type Incident struct {
	// ID is the second, in UTC, at which the agent noticed it, such as 20260314-031502. A second incident in that
	// second has "-2" added.
	ID string `json:"id"`
	// Kind is the sort of trouble.
	Kind IncidentKind `json:"kind"`
	// Subject is the volume, the claim, the condition or the disk. It is absent for DiskPressure and LimitExceeded, of
	// which a node has one at a time.
	Subject string `json:"subject,omitempty"`
	// Summary says in one line what happened.
	Summary string `json:"summary"`

	// Began is when the trouble started, which can be before the agent noticed it.
	Began time.Time `json:"began"`
	// LastSeen is the last time at which the trouble is known to have lasted.
	LastSeen time.Time `json:"lastSeen"`
	// Ended is when the trouble was first seen to be over. It is absent while it lasts, and if Interrupted is true.
	Ended time.Time `json:"ended,omitzero"`
	// Interrupted is true if the agent stopped during the incident, and so did not see its end.
	Interrupted bool `json:"interrupted,omitempty"`
	// PodsLost counts the pods that were evicted, including any that Details has no room for.
	PodsLost int `json:"podsLost"`
	// LossesUnseen means that more may have been lost, while the agent or the API server was away.
	LossesUnseen bool `json:"lossesUnseen,omitempty"`

	// Details has the evidence and the course of events. A list of incidents leaves it out.
	Details IncidentDetails `json:"details,omitzero"`
}

// IncidentDetails is what the list of incidents leaves out.
type IncidentDetails struct {
	// Disks has, for disk pressure, how the node's disks filled: first those that ran short, and then the fullest.
	Disks []DiskHistory `json:"disks,omitempty"`
	// Volume is the stuck volume, as it was when its cause was last known, or for a claim's Fault that claim.
	Volume *Volume `json:"volume,omitempty"`
	// SlowDisk is the slow disk, as it was at its last verdict. Only an incident of that kind has it.
	SlowDisk *DiskIO `json:"slowDisk,omitempty"`
	// Notes has what the agent reported during the incident, up to 100 entries.
	Notes []Note `json:"notes,omitempty"`
	// Decisions has the eviction decisions that were made during it, up to 100.
	Decisions []IncidentDecision `json:"decisions,omitempty"`
	// Lost has the pods that were evicted during it, up to 500.
	Lost []LostPod `json:"lost,omitempty"`
	// Workloads has the workload of each pod that was lost, that waited for the volume or that grew most, by
	// "namespace/name".
	Workloads map[string]Workload `json:"workloads,omitempty"`
	// Omitted counts the notes, decisions and lost pods that there was no room for.
	Omitted int `json:"omitted,omitempty"`
}

// DiskHistory is how one disk filled, from up to ten minutes before the incident.
type DiskHistory struct {
	// Mountpoint is where the disk's filesystem is mounted.
	Mountpoint string `json:"mountpoint"`
	// Short is true if the disk ran short of room: it came near its eviction line, or was heading there.
	Short bool `json:"short,omitempty"`
	// CapacityBytes is the filesystem's whole size. It is absent if that is not known.
	CapacityBytes int64 `json:"capacityBytes,omitempty"`
	// Inodes is how many files and folders it has room for. It is absent if that is not known.
	Inodes int64 `json:"inodes,omitempty"`
	// LineBytes is the eviction line: the least space that had to stay available. It is absent if none is known.
	LineBytes int64 `json:"lineBytes,omitempty"`
	// LineInodes is the eviction line for inodes: the fewest that had to stay free. It is absent if none is known.
	LineInodes int64 `json:"lineInodes,omitempty"`
	// Samples has what was free over time, oldest first. In a long incident neighbouring samples are merged into one,
	// which keeps the least that was free.
	Samples []DiskSample `json:"samples"`
	// Owners has the owners of space that grew most, and then the largest of the others.
	Owners []Grown `json:"owners,omitempty"`
	// Folders has the host's folders that had grown most since the agent started.
	Folders []Grown `json:"folders,omitempty"`
}

// DiskSample is what a disk had free at one time.
type DiskSample struct {
	// Time is when the sample was noted.
	Time time.Time `json:"time"`
	// AvailableBytes is the space that a user other than root could still take. It is absent if that is not known.
	AvailableBytes *int64 `json:"availableBytes,omitempty"`
	// InodesFree is how many more files and folders there was room for. It is absent if that is not known.
	InodesFree *int64 `json:"inodesFree,omitempty"`
}

// Fullness returns the shares of the disk's bytes and inodes that were not free at a sample. One that is not known is
// negative.
func (d DiskHistory) Fullness(s DiskSample) (bytes, inodes float64) {
	share := func(free *int64, capacity int64) float64 {
		if free == nil || capacity <= 0 {
			return -1
		}
		return min(max(1-float64(*free)/float64(capacity), 0), 1)
	}
	return share(s.AvailableBytes, d.CapacityBytes), share(s.InodesFree, d.Inodes)
}

// Peak returns the highest Fullness among the samples.
func (d DiskHistory) Peak() (bytes, inodes float64) {
	bytes, inodes = -1, -1
	for _, s := range d.Samples {
		b, i := d.Fullness(s)
		bytes, inodes = max(bytes, b), max(inodes, i)
	}
	return bytes, inodes
}

// Grown is an owner or a folder, at its largest during an incident.
type Grown struct {
	// Kind is the sort of owner. In a list of folders it is always Folder.
	Kind OwnerKind `json:"kind"`
	// Name is "namespace/name" for a pod or a claim, a reference for an image, and a path for most others.
	Name string `json:"name"`
	// Detail names a pod's largest part, or the pods that use a hostPath.
	Detail string `json:"detail,omitempty"`
	// UsedBytes is the most space that it took. It is absent in a list of folders, where only the growth is known.
	UsedBytes *int64 `json:"usedBytes,omitempty"`
	// GrewBytes is the most space that it gained, counted from up to ten minutes before the incident. In a list of
	// folders it counts from the agent's start.
	GrewBytes int64 `json:"grewBytes,omitempty"`
	// GrewInodes is the same as GrewBytes, for files and folders.
	GrewInodes int64 `json:"grewInodes,omitempty"`
	// LatelyBytes is the part of GrewBytes that came after the disk's free space had last stayed level for a minute. It
	// tells the owner that filled the disk at the end from one that grew earlier.
	LatelyBytes int64 `json:"latelyBytes,omitempty"`
}

// Note is something that the agent reported during an incident, in the words of the time.
type Note struct {
	// Time is when the agent reported it.
	Time time.Time `json:"time"`
	// Text is what the agent reported, as one line for people.
	Text string `json:"text"`
}

// IncidentDecision is an eviction decision that was announced during an incident.
type IncidentDecision struct {
	// Time is when the decision was made.
	Time time.Time `json:"time"`
	// Mode is the agent's --eviction setting at that time. Only with "enforce" was a decision carried out.
	Mode string `json:"mode"`
	// Decision is as in Eviction, or "CapLifted" when a pod's writes were allowed again.
	Decision string `json:"decision"`
	// Summary explains the decision in one line, with its numbers.
	Summary string `json:"summary"`
	// Evicted is true if the API server granted the victim's eviction.
	Evicted bool `json:"evicted,omitempty"`
	// Victim is the "namespace/name" of the pod that was to go first, if the plan chose any.
	Victim string `json:"victim,omitempty"`
	// SharePerSecond is how fast the disk was filling, as a share of its capacity.
	SharePerSecond float64 `json:"sharePerSecond,omitempty"`
	// Record is what "plimsoll explain" replays. An incident has room for a few, and evictions come first.
	Record json.RawMessage `json:"record,omitempty"`
}

// LostPod is a pod that was evicted.
type LostPod struct {
	// Time is when Plimsoll decided on the eviction, or first saw the kubelet's.
	Time time.Time `json:"time"`
	// Pod is the evicted pod, as "namespace/name".
	Pod string `json:"pod"`
	// By is who evicted it: "kubelet" or "plimsoll".
	By string `json:"by"`
	// Why gives the reason in words, which may be the kubelet's own.
	Why string `json:"why,omitempty"`
	// Grew says, for a pod that passed a storage limit, how large it got and which part took most of the space.
	Grew string `json:"grew,omitempty"`
}

// History returns the node's incidents, without their details.
func (c *Client) History(ctx context.Context) (History, error) {
	return get[History](ctx, c, "/v1/history", maxAnswerBytes)
}

// Incident returns one incident, by its ID or as LastIncident.
func (c *Client) Incident(ctx context.Context, id string) (Incident, error) {
	return get[Incident](ctx, c, "/v1/incident?id="+url.QueryEscape(id), maxAnswerBytes)
}

// Search picks incidents by the pods that they touched. An empty field picks all.
type Search struct {
	Namespace, Pod string
	Workload       Workload
	// Since is how far back to look.
	Since time.Duration
}

// ParseSearch reads the parameters of the route.
func ParseSearch(v url.Values) (Search, error) {
	since, err := time.ParseDuration(v.Get("since"))
	return Search{v.Get("namespace"), v.Get("pod"), Workload(v.Get("workload")), since}, err
}

// Search returns the latest incidents that s picks. Of their details they have only the lost pods that it picks.
func (c *Client) Search(ctx context.Context, s Search) (History, error) {
	v := url.Values{"namespace": {s.Namespace}, "pod": {s.Pod}, "workload": {string(s.Workload)}, "since": {s.Since.String()}}
	return get[History](ctx, c, "/v1/search?"+v.Encode(), maxSummaryBytes)
}
