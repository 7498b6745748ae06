package observer

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/plimsoll-io/plimsoll/agent/api"
	"github.com/plimsoll-io/plimsoll/agent/internal/removal/blockers"
	"github.com/plimsoll-io/plimsoll/agent/internal/removal/detach"
	"github.com/plimsoll-io/plimsoll/agent/internal/removal/leases"
	"github.com/plimsoll-io/plimsoll/agent/internal/source/kube"
	"github.com/plimsoll-io/plimsoll/internal/text"
)

// View is the cluster at one instant. It is immutable.
type View struct {
	api.Cluster
	// byNode has every node that any object names, whether or not its Node exists.
	byNode  map[string]*detach.Node
	volumes detach.Volumes
	// nodesErr and volumesErr say why the Nodes, and the other objects in byNode, may be out of date.
	nodesErr, volumesErr error
	// The next view carries on from these: each lease's status, and when each volume began to wait. A renewal gives
	// a lease a new pointer, so its old status is forgotten then.
	statuses map[*leases.Lease]leases.Status
	since    map[volumeOnNode]time.Time
}

type volumeOnNode struct{ node, volume string }

// leaseJudge gives a lease's status, from its status in the previous view.
type leaseJudge func(lease *leases.Lease, before leases.Status) leases.Status

// nextView makes the view that follows before, which is the zero view if there is none. It is pure.
func nextView(before *View, s Settings, o objects, status leaseJudge, now time.Time) *View {
	v := &View{
		Cluster: api.Cluster{
			Version: api.ClusterVersion, Time: now,
			Nodes: []api.ClusterNode{}, Volumes: []api.WaitingVolume{}, BlockedPods: []api.BlockedPod{},
		},
		byNode: byNode(o), volumes: detach.NewVolumes(o.volumes), nodesErr: o.nodesErr, volumesErr: o.volumesErr,
		statuses: before.statuses, since: before.since,
	}
	if o.nodesErr == nil {
		for _, node := range o.nodes {
			entry := api.ClusterNode{Name: node.Name, Leaving: node.Leaving}
			entry.Unhealthy, entry.HistoryMissing = s.Leases.Health(node)
			v.Nodes = append(v.Nodes, entry)
		}
		slices.SortFunc(v.Nodes, func(a, b api.ClusterNode) int { return cmp.Compare(a.Name, b.Name) })
	}
	if o.leasesErr != nil {
		v.markMissing(api.SourceLeases, o.leasesErr)
	} else {
		v.judgeLeases(s.Leases, o.leases, status)
	}
	if o.volumesErr != nil {
		v.markMissing(api.SourceVolumes, o.volumesErr)
	} else {
		v.BlockedPods = detach.Blocked(o.pods, o.attachments, v.volumes)
		v.findWaiting(s.StuckAfter, !before.Time.IsZero())
	}
	if o.blockersErr != nil {
		v.markMissing(api.SourceBlockers, o.blockersErr)
	} else {
		v.findBlockers(s.Blockers, blockers.NewWorkloads(o.controllers, o.budgets))
	}
	return v
}

// markMissing notes why a part of the view cannot be made.
func (v *View) markMissing(part string, err error) {
	v.Missing = append(v.Missing, api.Missing{Source: part, Reason: text.Line(err.Error())})
}

func byNode(o objects) map[string]*detach.Node {
	nodes := make(map[string]*detach.Node, len(o.nodes))
	named := func(name string) *detach.Node {
		if nodes[name] == nil {
			nodes[name] = &detach.Node{Name: name}
		}
		return nodes[name]
	}
	for _, node := range o.nodes {
		named(node.Name).Object = node
	}
	for _, pod := range o.pods {
		node := named(pod.Node)
		node.Pods = append(node.Pods, pod)
	}
	for _, a := range o.attachments {
		node := named(a.Node)
		node.Attachments = append(node.Attachments, a)
	}
	return nodes
}

// NodeObjects returns the Nodes as they were last known.
func (v *View) NodeObjects() (nodes []*kube.Node) {
	for _, node := range v.byNode {
		if node.Object != nil {
			nodes = append(nodes, node.Object)
		}
	}
	return nodes
}

// Remaining returns the volumes that have yet to leave a node, whose Node need not exist any more.
func (v *View) Remaining(name string) ([]detach.Volume, error) {
	if v.volumesErr != nil || v.byNode[name] == nil {
		return nil, v.volumesErr
	}
	return v.byNode[name].Remaining(v.volumes), nil
}

// LocalData returns the names of the bound volumes whose only copy is on a node.
func (v *View) LocalData(node *kube.Node) (names []string) {
	for _, local := range v.volumes.LocalTo(node) {
		names = append(names, local.Name)
	}
	return names
}

// node returns a node's entry in Nodes, or an empty entry if it has none.
func (v *View) node(name string) *api.ClusterNode {
	i, found := slices.BinarySearchFunc(v.Nodes, name, func(n api.ClusterNode, name string) int { return cmp.Compare(n.Name, name) })
	if !found {
		return &api.ClusterNode{}
	}
	return &v.Nodes[i]
}

// judgeLeases fills in each node's lease, and gives a verdict only if the state of every lease is known.
func (v *View) judgeLeases(policy leases.Policy, list []*leases.Lease, status leaseJudge) {
	before, unsure := v.statuses, false
	v.statuses = make(map[*leases.Lease]leases.Status, len(list))
	for _, lease := range list {
		// A lease can outlive its Node, and then has no say in the verdict.
		if node := v.node(lease.Node); node.Name != "" {
			s := status(lease, before[lease])
			v.statuses[lease], node.Lease, node.Expired = s, s.State, s.Expired
			unsure = unsure || s.State == ""
		}
	}
	if unsure {
		v.markMissing(api.SourceLeases, fmt.Errorf("some leases look old, and have not yet been watched for %s", policy.Expiry))
		return
	}
	v.Verdict = policy.Judge(v.Nodes, v.Time)
}

// diedAt returns when a node's lease expired, or zero for a live node. Without a known lease, a node
// that is gone or whose Ready condition is Unknown counts as dead from now.
func (v *View) diedAt(node *detach.Node) time.Time {
	if entry := v.node(node.Name); entry.Lease != "" {
		return entry.Expired
	}
	if node.Object == nil || node.Object.Condition(string(corev1.NodeReady)).Status == corev1.ConditionUnknown {
		return v.Time
	}
	return time.Time{}
}

// findWaiting lists the volumes that wait to leave a node, and judges which are stuck. Each has waited since the first
// view that showed it, or longer if the objects prove so. With no earlier view, as in Look, a wait that the objects do
// not date has no Since: it may have begun a second or a day ago.
func (v *View) findWaiting(stuckAfter time.Duration, hasEarlierView bool) {
	neededElsewhere := map[volumeOnNode]bool{}
	for _, pod := range v.BlockedPods {
		neededElsewhere[volumeOnNode{pod.AttachedNode, pod.PersistentVolume}] = true
	}
	before := v.since
	v.since = map[volumeOnNode]time.Time{}
	for _, name := range slices.Sorted(maps.Keys(v.byNode)) {
		node := v.byNode[name]
		list := node.Waiting(v.volumes, v.diedAt(node), v.Time)
		slices.SortFunc(list, func(a, b api.WaitingVolume) int { return cmp.Compare(a.PersistentVolume, b.PersistentVolume) })
		for _, w := range list {
			key := volumeOnNode{name, w.PersistentVolume}
			w.Since = earliestKnown(w.Since, before[key], v.Time)
			if !hasEarlierView && w.Since.Equal(v.Time) {
				w.Since = time.Time{}
			}
			v.since[key] = w.Since
			// When the network breaks, every node looks dead. A volume in use is stuck only if a pod elsewhere needs it.
			mustLeave := w.Phase != api.PhaseInUse || neededElsewhere[key]
			w.Stuck = mustLeave && !w.Since.IsZero() && v.Time.Sub(w.Since) >= stuckAfter
			if w.Stuck {
				w.Cause = cmp.Or(w.Cause, api.CauseUnknown)
			}
			v.Volumes = append(v.Volumes, w)
		}
	}
}

// earliestKnown returns the earliest of the times that are not zero. There must be one.
func earliestKnown(times ...time.Time) time.Time {
	return slices.MinFunc(slices.DeleteFunc(times, time.Time.IsZero), time.Time.Compare)
}

// findBlockers fills in what keeps each node from being removed. It reads the result of findWaiting.
func (v *View) findBlockers(rules blockers.Rules, workloads *blockers.Workloads) {
	stuck := map[string][]string{}
	for _, w := range v.Volumes {
		if w.Stuck {
			stuck[w.Node] = append(stuck[w.Node], w.PersistentVolume)
		}
	}
	for i := range v.Nodes {
		entry := &v.Nodes[i]
		node := v.byNode[entry.Name]
		facts := blockers.Facts{Node: node.Object, Pods: node.Pods, StuckVolumes: stuck[entry.Name], Workloads: workloads}
		// The agent's condition covers the volumes that leave no trace in the API, such as a leaked mount.
		if len(facts.StuckVolumes) == 0 && node.Object.Condition(string(api.VolumeUnmountStuck)).Status == corev1.ConditionTrue {
			facts.StuckVolumes = []string{""} // one volume, of no known name
		}
		entry.Blockers, entry.Utilization = rules.Find(facts, v.Time), rules.Utilization(facts, v.Time)
		for _, name := range v.LocalData(node.Object) {
			entry.Blockers = append(entry.Blockers, api.Blocker{Reason: api.BlockerLocalData, Volume: name})
		}
	}
}
