package blockers

import (
	"time"

	"github.com/plimsoll-io/plimsoll/agent/api"
	"github.com/plimsoll-io/plimsoll/agent/internal/source/kube"
)

// Local finds the blockers that a node's agent can know alone, from its own Node, pods and volumes. Its zero value is
// ready.
type Local struct {
	// facts is the summary of view. Update runs at every tick, so it summarizes again only when given another view.
	view  *kube.View
	facts Facts
}

// Update returns the node's blockers and its utilization. Until the Node and its pods have been
// listed the only blockers are stuck volumes, and the utilization is nil.
func (l *Local) Update(rules Rules, view *kube.View, volumes []api.Volume, now time.Time) ([]api.Blocker, *api.Utilization) {
	if view != l.view {
		l.view, l.facts = view, Facts{Node: &kube.Node{}}
		if view.Synced && view.Node != nil {
			l.facts.Node = kube.NewNode(view.Node, nil)
			for _, pod := range view.Pods {
				l.facts.Pods = append(l.facts.Pods, kube.NewPod(pod))
			}
		}
	}
	facts := l.facts
	for i := range volumes {
		if volumes[i].Stuck {
			facts.StuckVolumes = append(facts.StuckVolumes, volumes[i].Name())
		}
	}
	return rules.Find(facts, now), rules.Utilization(facts, now)
}
