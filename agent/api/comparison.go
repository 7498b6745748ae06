package api

// Match says how a part's numbers compare with a new walk of it.
type Match string

// The results of a comparison.
const (
	MatchSame Match = "Same"
	// MatchChanging means that the numbers differ, and the part changed between the two measurements.
	MatchChanging Match = "Changing"
	// MatchBehind means that the numbers differ, and the agent's are older than the walk.
	MatchBehind Match = "Behind"
	// MatchUnwalked means that a walk cannot measure the part.
	MatchUnwalked Match = "Unwalked"
	// MatchDifferent means that the numbers differ although nothing is writing.
	MatchDifferent Match = "Different"
)

// Comparison is one part of a pod as the report has it and as a walk found it. `status --verify` prints a list of them.
type Comparison struct {
	// Namespace is the pod's namespace.
	Namespace string `json:"namespace"`
	// Pod is the pod's name, without its namespace.
	Pod string `json:"pod"`
	// UID is the pod's UID.
	UID string `json:"uid"`
	// Part has the agent's own numbers.
	Part Part `json:"part"`
	// WalkedBytes is the space that the walk found. It is absent if the part could not be walked.
	WalkedBytes *int64 `json:"walkedBytes,omitempty"`
	// WalkedInodes is the files and folders that the walk found. It is absent with WalkedBytes.
	WalkedInodes *int64 `json:"walkedInodes,omitempty"`
	// Match says how the two compare. Only "Different" shows a fault in the agent.
	Match Match `json:"match"`
	// Reason says why the part could not be walked, or why its numbers may differ.
	Reason string `json:"reason,omitempty"`
}
