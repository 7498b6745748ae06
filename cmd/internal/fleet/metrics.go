package fleet

import (
	"bufio"
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"maps"
	"math"
	"slices"
	"strings"
	"time"

	dto "github.com/prometheus/client_model/go"
	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"

	"github.com/plimsoll-io/plimsoll/agent/api"
)

const (
	// maxMetricsBytes is many times what the busiest node serves, and maxKeptBytes what it has of MetricNames. Only the second
	// takes memory, once for each agent that is being asked.
	maxMetricsBytes, maxKeptBytes = 64 << 20, 4 << 20
	// maxSampleAge is twice the interval at which network mounts are probed by default.
	maxSampleAge = time.Minute
)

// MetricNames are the metrics that ReadMetrics uses. An agent may lack any but the first.
var MetricNames = []string{
	"plimsoll_report_timestamp_seconds", "plimsoll_node_condition", "plimsoll_pod_ephemeral_used_bytes",
	"plimsoll_filesystem_role", "plimsoll_filesystem_sample_timestamp_seconds", "plimsoll_filesystem_size_bytes", "plimsoll_filesystem_avail_bytes",
	"plimsoll_filesystem_inodes", "plimsoll_filesystem_inodes_free", "plimsoll_filesystem_time_to_line_seconds",
	"plimsoll_filesystem_forecast_seconds", "plimsoll_filesystem_largest_owner_bytes", "plimsoll_filesystem_owners_measuring",
	"plimsoll_volume_sample_timestamp_seconds", "plimsoll_volume_size_bytes", "plimsoll_volume_avail_bytes", "plimsoll_volume_inodes",
	"plimsoll_volume_inodes_free", "plimsoll_volume_time_to_full_seconds", "plimsoll_volume_warning", "plimsoll_volume_stuck",
	"plimsoll_volume_arrival_stuck",
}

// ReadMetrics reads what the agent of a node serves at /metrics, whatever its release.
func ReadMetrics(node string, body io.Reader) (State, error) {
	all, err := parse(body)
	if err != nil {
		return State{}, err
	}
	made := all["plimsoll_report_timestamp_seconds"]
	if len(made) == 0 {
		return State{}, errors.New("its metrics have no report yet")
	}
	now := valueOf(made[0])
	state := State{Time: timeOf(now), Disks: all.disks(now), Claims: all.claims(node, now)}
	for _, m := range all["plimsoll_node_condition"] {
		if valueOf(m) == 1 {
			state.Conditions = append(state.Conditions, api.Condition{Type: api.ConditionType(label(m, "condition")), Status: api.StatusTrue})
		}
	}
	return state, nil
}

// metrics has the series of each name.
type metrics map[string][]*dto.Metric

// parse reads only the lines of MetricNames, which are a small part of what an agent that cannot filter them serves.
func parse(body io.Reader) (metrics, error) {
	var wanted bytes.Buffer
	limited := &io.LimitedReader{R: body, N: maxMetricsBytes}
	lines := bufio.NewScanner(limited)
	for lines.Scan() {
		if end := bytes.IndexAny(lines.Bytes(), "{ "); end > 0 && slices.Contains(MetricNames, string(lines.Bytes()[:end])) {
			wanted.Write(lines.Bytes())
			wanted.WriteByte('\n')
		}
		if wanted.Len() > maxKeptBytes {
			return nil, fmt.Errorf("its metrics on disks, pods and claims are over %d MiB", maxKeptBytes>>20)
		}
	}
	if limited.N == 0 {
		return nil, fmt.Errorf("its metrics are over %d MiB", maxMetricsBytes>>20)
	}
	parser := expfmt.NewTextParser(model.UTF8Validation)
	families, err := parser.TextToMetricFamilies(&wanted)
	if err := cmp.Or(lines.Err(), err); err != nil {
		return nil, fmt.Errorf("its metrics cannot be read: %w", err)
	}
	all := metrics{}
	for name, family := range families {
		all[name] = slices.DeleteFunc(family.GetMetric(), func(m *dto.Metric) bool { return !(math.Abs(valueOf(m)) < math.MaxInt64) })
	}
	return all, nil
}

func timeOf(seconds float64) time.Time { return time.UnixMilli(int64(seconds * 1000)).UTC() }

func valueOf(m *dto.Metric) float64 { return m.GetUntyped().GetValue() }

func label(m *dto.Metric, name string) string {
	for _, pair := range m.GetLabel() {
		if pair.GetName() == name {
			return pair.GetValue()
		}
	}
	return ""
}

// subject is the series about one filesystem or one claim, by the end of their names.
type subject map[string][]*dto.Metric

// subjects sorts the series whose names have a prefix by the values of two labels.
func (all metrics) subjects(prefix, first, second string) map[[2]string]subject {
	found := map[[2]string]subject{}
	for name, series := range all {
		end, has := strings.CutPrefix(name, prefix)
		if !has {
			continue
		}
		for _, m := range series {
			key := [2]string{label(m, first), label(m, second)}
			if found[key] == nil {
				found[key] = subject{}
			}
			found[key][end] = append(found[key][end], m)
		}
	}
	return found
}

func number[T int64 | float64](s subject, name string) *T {
	if len(s[name]) == 0 {
		return nil
	}
	return new(T(valueOf(s[name][0])))
}

func (s subject) space(now float64) Space {
	if sampled := number[float64](s, "sample_timestamp_seconds"); sampled == nil || now-*sampled > maxSampleAge.Seconds() {
		return Space{}
	}
	forecast := cmp.Or(number[float64](s, "forecast_seconds"), number[float64](s, "time_to_full_seconds"))
	// An agent from before the ledger forecasts only by the rate of the moment.
	if len(s["owners_measuring"]) == 0 {
		forecast = cmp.Or(forecast, number[float64](s, "time_to_line_seconds"))
	}
	return Space{
		CapacityBytes: number[int64](s, "size_bytes"), AvailableBytes: number[int64](s, "avail_bytes"),
		Inodes: number[int64](s, "inodes"), InodesFree: number[int64](s, "inodes_free"),
		ForecastSeconds: forecast,
	}
}

func (all metrics) disks(now float64) (disks []Disk) {
	for key, s := range all.subjects("plimsoll_filesystem_", "mountpoint", "device") {
		if len(s["role"]) == 0 {
			continue
		}
		disk := Disk{Mountpoint: key[0], Space: s.space(now)}
		if owners := s["largest_owner_bytes"]; len(owners) > 0 {
			disk.LargestOwner, disk.LargestOwnerBytes = label(owners[0], "owner"), int64(valueOf(owners[0]))
		} else if pods := all["plimsoll_pod_ephemeral_used_bytes"]; len(pods) > 0 {
			// An agent that has no ledger, or none yet, knows only the pods.
			pod := slices.MaxFunc(pods, func(a, b *dto.Metric) int { return cmp.Compare(valueOf(a), valueOf(b)) })
			disk.LargestOwner, disk.LargestOwnerBytes = "of the pods, "+label(pod, "namespace")+"/"+label(pod, "pod"), int64(valueOf(pod))
		}
		disks = append(disks, disk)
	}
	slices.SortFunc(disks, func(a, b Disk) int { return cmp.Or(a.compare(b.Space), cmp.Compare(a.Mountpoint, b.Mountpoint)) })
	return disks
}

func (all metrics) claims(node string, now float64) (claims []Claim) {
	subjects := all.subjects("plimsoll_volume_", "namespace", "persistentvolumeclaim")
	for _, key := range slices.SortedFunc(maps.Keys(subjects), func(a, b [2]string) int { return slices.Compare(a[:], b[:]) }) {
		claim := Claim{Namespace: key[0], Name: key[1], Node: node, Time: timeOf(now), Space: subjects[key].space(now)}
		for _, m := range subjects[key]["warning"] {
			claim.Warnings = append(claim.Warnings, api.WarningReason(label(m, "reason")))
		}
		for _, m := range slices.Concat(subjects[key]["arrival_stuck"], subjects[key]["stuck"]) {
			if valueOf(m) == 1 {
				claim.StuckIn, claim.Cause = api.Phase(label(m, "phase")), api.Cause(label(m, "cause"))
			}
		}
		// A Secret, or a volume whose claim is not known, can be stuck too.
		if claim.Name != "" {
			claims = append(claims, claim)
		}
	}
	return claims
}
