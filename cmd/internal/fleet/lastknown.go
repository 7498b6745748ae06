package fleet

import (
	"time"

	"github.com/plimsoll-io/plimsoll/agent/api"
)

// LastKnown is what the API server holds of a node whose agent cannot be asked.
type LastKnown struct {
	Version int    `json:"version"`
	Node    string `json:"node"`
	// Missing has the source "agent", and any of the rest that could not be read.
	Missing    []api.Missing    `json:"missing"`
	Conditions []HeardCondition `json:"conditions"`
	// Events are the latest, oldest first.
	Events []Event `json:"events"`
}

// HeardCondition is a condition on the Node, with the time at which its writer last confirmed it.
type HeardCondition struct {
	api.Condition
	Heard time.Time `json:"heard,omitzero"`
}

// Event is a Kubernetes Event.
type Event struct {
	Time    time.Time `json:"time"`
	Object  string    `json:"object"`
	Reason  string    `json:"reason"`
	Message string    `json:"message"`
}
