package fleet

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/plimsoll-io/plimsoll/agent/api"
	"github.com/plimsoll-io/plimsoll/internal/harness/testenv"
)

// served returns the metrics of an agent whose disk of 100 bytes was sampled some seconds before its report.
func served(available, age int, more string) string {
	const disk = `{mountpoint="/",device="/dev/a"`
	return fmt.Sprintf(`plimsoll_report_timestamp_seconds 1000
plimsoll_filesystem_role%[1]s,role="nodefs"} 1
plimsoll_filesystem_size_bytes%[1]s} 100
plimsoll_filesystem_avail_bytes%[1]s} %[2]d
plimsoll_filesystem_sample_timestamp_seconds%[1]s} %[3]d
%[4]s
`, disk, available, 1000-age, strings.ReplaceAll(more, "{DISK", disk))
}

func read(t *testing.T, name, metrics string) Node {
	state, err := ReadMetrics(name, strings.NewReader(metrics))
	testenv.Must(t, err)
	return Node{name, state}
}

func TestWorstFirst(t *testing.T) {
	nodes := []Node{
		read(t, "roomy", served(90, 0, "")),
		read(t, "burst", served(85, 0, "plimsoll_filesystem_time_to_line_seconds{DISK} 9\nplimsoll_filesystem_owners_measuring{DISK} 0")),
		read(t, "full", served(20, 0, "")),
		read(t, "old numbers", served(95, 600, "")),
		read(t, "filling", served(80, 0, "plimsoll_filesystem_forecast_seconds{DISK} 120")),
		read(t, "condition", served(99, 0, `plimsoll_node_condition{condition="VolumeUnmountStuck"} 1`)),
	}
	WorstFirst(nodes)
	var names []string
	for _, node := range nodes {
		names = append(names, node.Name)
	}
	if want := []string{"condition", "filling", "old numbers", "full", "burst", "roomy"}; !slices.Equal(names, want) {
		t.Errorf("the order is %q", names)
	}
	if share, _ := nodes[2].Worst().Full(); share != nil {
		t.Errorf("a sample of ten minutes ago is shown as %v full", *share)
	}
}

func TestAnAgentWithNoLedgerHasOnlyItsPodsCompared(t *testing.T) {
	pods := `plimsoll_pod_ephemeral_used_bytes{namespace="a",pod="small"} 1` + "\n" + `plimsoll_pod_ephemeral_used_bytes{namespace="a",pod="large"} 9`
	if disk := read(t, "n", served(50, 0, pods)).Worst(); disk.LargestOwner != "of the pods, a/large" {
		t.Errorf("the largest owner is %q", disk.LargestOwner)
	}
}

func TestClaimsThatFillComeFirstAndUnmeasuredOnesLast(t *testing.T) {
	claim := func(name string, available int) string {
		return fmt.Sprintf("plimsoll_volume_size_bytes%[1]s 100\nplimsoll_volume_avail_bytes%[1]s %[2]d\nplimsoll_volume_sample_timestamp_seconds%[1]s 1000\n",
			fmt.Sprintf(`{namespace="shop",persistentvolumeclaim=%q}`, name), available)
	}
	filling := `plimsoll_volume_time_to_full_seconds{namespace="shop",persistentvolumeclaim="filling"} 60`
	nodes := []Node{read(t, "n1", served(50, 0, claim("shared", 5)+claim("filling", 70)+filling)), read(t, "n2", served(50, 0, claim("shared", 5)))}
	nodes = append(nodes, read(t, "n3", served(50, 0, claim("broken", 99))),
		read(t, "n4", served(50, 0, `plimsoll_volume_warning{namespace="shop",persistentvolumeclaim="broken",reason="ClaimStale"} 1`)))
	var names []string
	for _, c := range Claims(nodes, []Claim{{Namespace: "shop", Name: "idle"}, {Namespace: "shop", Name: "shared"}, {Namespace: "other", Name: "x"}}, "shop") {
		names = append(names, c.Name+"@"+c.Node)
	}
	if want := []string{"broken@n4", "filling@n1", "shared@n1", "idle@"}; !slices.Equal(names, want) {
		t.Errorf("the claims are %q", names)
	}
}

func TestAStuckClaimComesFirstWithItsCause(t *testing.T) {
	node := read(t, "n", served(50, 0, `plimsoll_volume_arrival_stuck{namespace="shop",persistentvolumeclaim="arrives",phase="Attach"} 0
plimsoll_volume_arrival_stuck{namespace="shop",persistentvolumeclaim="",phase="Publish",cause="SourceMissing"} 1
plimsoll_volume_stuck{namespace="shop",persistentvolumeclaim="leaves",phase="Unstage",cause="ProcessHolder"} 1`))
	claims := Claims([]Node{node}, nil, "")
	if len(claims) != 2 || claims[0].StuckIn != api.PhaseUnstage || claims[0].Cause != api.CauseProcessHolder || claims[1].StuckIn != "" {
		t.Errorf("the claims are %+v", claims)
	}
}

// endless repeats one line for ever.
type endless string

func (line endless) Read(p []byte) (int, error) {
	return copy(p, strings.Repeat(string(line), len(p)/len(line))), nil
}

func TestEndlessMetricsAreRefused(t *testing.T) {
	for line, want := range map[endless]string{"not a metric...\n": "over 64 MiB", "plimsoll_volume_stuck 1\n": "over 4 MiB", "x": "too long"} {
		if _, err := ReadMetrics("n", line); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("for %q the error is %v", line, err)
		}
	}
}

func FuzzReadMetrics(f *testing.F) {
	f.Add(served(50, 0, "plimsoll_filesystem_forecast_seconds{DISK} NaN"))
	f.Add("<html>")
	f.Fuzz(func(t *testing.T, metrics string) {
		state, err := ReadMetrics("n", strings.NewReader(metrics))
		if err == nil && !strings.Contains(metrics, "plimsoll_report_timestamp_seconds") {
			t.Errorf("what is no agent's is read as %+v", state)
		}
		WorstFirst([]Node{{"a", state}, {"b", state}})
	})
}
