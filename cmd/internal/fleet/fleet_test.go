package fleet

import (
	"slices"
	"testing"
	"time"

	"github.com/plimsoll-io/plimsoll/agent/api"
)

var now = time.Date(2026, 3, 14, 0, 0, 0, 0, time.UTC)

// nodeWith returns a node whose disk of 100 bytes has some available. Its agent's report is changed, and then summarized.
func nodeWith(name string, available int64, changes ...func(*api.Report)) Node {
	report := &api.Report{Time: now, Filesystems: []api.Filesystem{
		{Mountpoint: "/", DeviceNumber: "8:1", Roles: []api.Role{api.RoleNode}, Time: now, CapacityBytes: new(int64(100)), AvailableBytes: &available},
	}}
	for _, change := range changes {
		change(report)
	}
	return Node{name, StateOf(name, report.Summary())}
}

// claim adds a claim of 100 bytes that is in use.
func claim(name string, available int64, forecast *float64, warnings ...api.Warning) func(*api.Report) {
	return func(r *api.Report) {
		r.Volumes = append(r.Volumes, api.Volume{Namespace: "shop", Claim: name, DeviceNumber: name, Phase: api.PhaseInUse, Warnings: warnings})
		r.Filesystems = append(r.Filesystems,
			api.Filesystem{DeviceNumber: name, Time: now, CapacityBytes: new(int64(100)), AvailableBytes: &available, ForecastSeconds: forecast})
	}
}

func TestWorstFirst(t *testing.T) {
	nodes := []Node{
		nodeWith("roomy", 90),
		nodeWith("burst", 85, func(r *api.Report) { r.Filesystems[0].SecondsToLine = new(9.0) }),
		nodeWith("full", 20),
		nodeWith("old numbers", 95, func(r *api.Report) { r.Filesystems[0].Time = now.Add(-10 * time.Minute) }),
		nodeWith("filling", 80, func(r *api.Report) { r.Filesystems[0].ForecastSeconds = new(120.0) }),
		nodeWith("condition", 99, func(r *api.Report) {
			r.Conditions = []api.Condition{{Type: api.VolumeUnmountStuck, Status: api.StatusTrue}}
		}),
		{Name: "dead", State: State{Unanswered: "it is silent", Conditions: []api.Condition{{Type: NotReady}}}},
	}
	WorstFirst(nodes)
	var names []string
	for _, node := range nodes {
		names = append(names, node.Name)
	}
	if want := []string{"dead", "condition", "filling", "old numbers", "full", "burst", "roomy"}; !slices.Equal(names, want) {
		t.Errorf("the order is %q", names)
	}
	if share, _ := nodes[3].Worst().Full(); share != nil {
		t.Errorf("a sample of ten minutes ago is shown as %v full", *share)
	}
}

func TestTheLargestOwnerIsNamedOnceAllIsMeasured(t *testing.T) {
	for measuring, want := range map[bool]string{false: "pod a/large", true: ""} {
		node := nodeWith("n", 50, func(r *api.Report) {
			r.Disks = []api.Disk{{DeviceNumber: "8:1", Measuring: measuring, Owners: []api.Owner{
				{Kind: api.OwnerPods, Name: "a/large", UsedBytes: 9}, {Kind: api.OwnerPods, Name: "a/small", UsedBytes: 1},
			}}}
		})
		if got := node.Worst().LargestOwner; got != want {
			t.Errorf("while measuring is %v, the largest owner is %q", measuring, got)
		}
	}
}

func TestClaimsThatFillComeFirstAndUnmeasuredOnesLast(t *testing.T) {
	nodes := []Node{
		nodeWith("n1", 50, claim("shared", 5, nil), claim("filling", 70, new(60.0))), nodeWith("n2", 50, claim("shared", 5, nil)),
		nodeWith("n3", 50, claim("broken", 99, nil)), nodeWith("n4", 50, claim("broken", 99, nil, api.Warning{Reason: api.WarningStale})),
	}
	var names []string
	for _, c := range Claims(nodes, []Claim{{Namespace: "shop", Name: "idle"}, {Namespace: "shop", Name: "shared"}, {Namespace: "other", Name: "x"}}, "shop") {
		names = append(names, c.Name+"@"+c.Node)
	}
	if want := []string{"broken@n4", "filling@n1", "shared@n1", "idle@"}; !slices.Equal(names, want) {
		t.Errorf("the claims are %q", names)
	}
}

func TestClaimsOnOneExportDoNotEachCountAllOfIt(t *testing.T) {
	const export, own = 1000, 100
	measured := func(name string, capacity int64) Claim {
		return Claim{Name: name, Node: "n", MostlyEmpty: true, Space: Space{CapacityBytes: &capacity, UsedBytes: new(int64(5))}}
	}
	listed := func(name string) Claim { return Claim{Name: name, Space: Space{CapacityBytes: new(int64(own))}} }
	node := Node{State: State{Claims: []Claim{measured("a", export), measured("b", export), measured("disk", own-2)}}}
	got := TotalsOf(Claims([]Node{node}, []Claim{listed("a"), listed("b"), listed("disk")}, ""))
	if want := (ClaimTotals{All: ClaimSum{3, 298}, Measured: ClaimSum{1, 5}, MostlyEmpty: ClaimSum{1, 93}}); got != want {
		t.Errorf("the totals are %+v, want %+v", got, want)
	}
}

func TestAStuckClaimComesFirstWithItsCause(t *testing.T) {
	node := nodeWith("n", 50, func(r *api.Report) {
		r.Arrivals = []api.Volume{
			{Namespace: "shop", Claim: "arrives", Phase: api.PhaseAttach},
			{Namespace: "shop", Inline: "secret", Phase: api.PhasePublish, Stuck: true},
		}
		r.Volumes = []api.Volume{{Namespace: "shop", Claim: "leaves", Phase: api.PhaseUnstage, Stuck: true, Finding: api.Finding{Cause: api.CauseProcessHolder}}}
	})
	claims := Claims([]Node{node}, nil, "")
	if len(claims) != 2 || claims[0].StuckIn != api.PhaseUnstage || claims[0].Cause != api.CauseProcessHolder || claims[1].StuckIn != "" {
		t.Errorf("the claims are %+v", claims)
	}
}
