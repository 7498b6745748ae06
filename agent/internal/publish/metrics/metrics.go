// Package metrics renders an agent's report, or the observer's view, as Prometheus metrics. A scrape
// does no I/O, and leaves out what is unknown.
package metrics

import (
	"net/http"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/plimsoll-io/plimsoll/agent/api"
	"github.com/plimsoll-io/plimsoll/internal/text"
)

// Handler serves the metrics of whichever report latest returns, which may be nil at first.
func Handler(latest func() *api.Report, version string) http.Handler {
	return serve(version, func(s *scrape) {
		if report := latest(); report != nil {
			s.now = report.Time
			writeAgent(s, report)
			writeFilesystems(s, report)
			writePods(s, report)
			writeLedger(s, report)
			writeClaims(s, report)
			writeVolumes(s, report)
			writeArrivals(s, report)
			writeBlockers(s, report)
			writeEviction(s, report)
			writeIO(s, report)
		}
	})
}

// serve adds the process's own metrics to those that write gives.
func serve(version string, write func(*scrape)) http.Handler {
	registry := prometheus.NewRegistry()
	registry.MustRegister(
		collectors.NewGoCollector(),
		collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}),
		prometheus.CollectorFunc(func(out chan<- prometheus.Metric) {
			s := &scrape{out: out, seen: map[series]bool{}}
			s.gauge(buildInfo, 1, version)
			write(s)
		}))
	// The server compresses, and bounds the scrapes that run at one time.
	return promhttp.HandlerFor(registry, promhttp.HandlerOpts{ErrorHandling: promhttp.ContinueOnError, DisableCompression: true})
}

var buildInfo = describe("build_info", "The version of the running program; always 1.", "version")

// declarations lists every metric, for the test that writes docs/reference.md. A Desc has no getters.
var declarations []declaration

type declaration struct {
	name, help string
	labels     []string
}

// describe declares the metric plimsoll_<name>. Only package variables may call it.
func describe(name, help string, labels ...string) *prometheus.Desc {
	declarations = append(declarations, declaration{"plimsoll_" + name, help, labels})
	return prometheus.NewDesc("plimsoll_"+name, help, labels, nil)
}

// scrape collects the series of one request. It makes label values printable, and keeps only the first
// of any series that is given twice.
type scrape struct {
	out  chan<- prometheus.Metric
	now  time.Time
	seen map[series]bool
}

type series struct {
	desc   *prometheus.Desc
	labels string
}

// dedupe returns the printable label values, and whether the series is new.
func (s *scrape) dedupe(desc *prometheus.Desc, raw []string) ([]string, bool) {
	labels := make([]string, len(raw))
	for i, value := range raw {
		labels[i] = text.Clean(value)
	}
	key := series{desc, strings.Join(labels, "\x00")}
	repeated := s.seen[key]
	s.seen[key] = true
	return labels, !repeated
}

func (s *scrape) write(desc *prometheus.Desc, kind prometheus.ValueType, value float64, raw []string) {
	if labels, first := s.dedupe(desc, raw); first {
		s.out <- prometheus.MustNewConstMetric(desc, kind, value, labels...)
	}
}

func (s *scrape) gauge(desc *prometheus.Desc, value float64, labels ...string) {
	s.write(desc, prometheus.GaugeValue, value, labels)
}

func (s *scrape) counter(desc *prometheus.Desc, value float64, labels ...string) {
	s.write(desc, prometheus.CounterValue, value, labels)
}

// flag writes 1 or 0.
func (s *scrape) flag(desc *prometheus.Desc, set bool, labels ...string) {
	value := 0.0
	if set {
		value = 1
	}
	s.gauge(desc, value, labels...)
}

// stamp writes a sample's time in seconds since 1970, unless it is unknown. s.now.Add(at.Sub(s.now)) is not simply at:
// Sub uses the monotonic clock. So if the wall clock has been stepped since the sample, the time moves with it, and the
// sample's age stays right.
func (s *scrape) stamp(desc *prometheus.Desc, at time.Time, labels ...string) {
	if !at.IsZero() {
		s.gauge(desc, float64(s.now.Add(at.Sub(s.now)).UnixMicro())/1e6, labels...)
	}
}

// writeIfKnown writes a gauge, unless its value is unknown.
func writeIfKnown[T int64 | float64](s *scrape, desc *prometheus.Desc, value *T, labels ...string) {
	if value != nil {
		s.gauge(desc, float64(*value), labels...)
	}
}

var (
	reportTime    = describe("report_timestamp_seconds", "When the agent's loop last made a report.")
	sourceMissing = describe("source_missing", "1 for each source that the agent cannot use.", "source")
	nodeCondition = describe("node_condition", "1 while the condition is True and 0 while it is False; absent while it is unknown.", "condition")
)

func writeAgent(s *scrape, r *api.Report) {
	s.stamp(reportTime, r.Time)
	for _, missing := range r.Missing {
		s.gauge(sourceMissing, 1, missing.Source)
	}
	for _, c := range r.Conditions {
		if c.Status != api.StatusUnknown {
			s.flag(nodeCondition, c.Status == api.StatusTrue, string(c.Type))
		}
	}
}
