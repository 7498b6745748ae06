package fleet

import (
	"cmp"
	"slices"

	"github.com/plimsoll-io/plimsoll/agent/api"
)

// History is the incidents that a search of all nodes has found.
type History struct {
	Version int `json:"version"`
	Coverage
	// Gaps has the nodes that answered, and may have had more incidents.
	Gaps Reasons `json:"gaps,omitempty"`
	// Incidents has the oldest first. Their details are left out, except for the evicted pods that match the search.
	Incidents []Incident `json:"incidents"`
	// Omitted counts the older incidents that matched, and that the agents had no room for in their answers.
	Omitted int `json:"omitted,omitempty"`
}

// Incident is one node's.
type Incident struct {
	Node string `json:"node"`
	api.Incident
}

// Add takes one node's part.
func (h *History) Add(node string, found api.History) {
	for _, incident := range found.Incidents {
		h.Incidents = append(h.Incidents, Incident{node, incident})
	}
	h.Omitted += found.Omitted
	h.Gaps.Note(node, cmp.Or(found.Unread, found.Problem))
}

// Sort puts the incidents in their order.
func (h *History) Sort() {
	slices.SortFunc(h.Incidents, func(a, b Incident) int { return cmp.Or(a.Began.Compare(b.Began), cmp.Compare(a.Node, b.Node)) })
}
