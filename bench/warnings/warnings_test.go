//go:build bench

// Package warnings measures how long before an eviction its Event and its alerts come, with a real Prometheus.
package warnings

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/plimsoll-io/plimsoll/bench/internal/page"
	"github.com/plimsoll-io/plimsoll/internal/harness/lab"
	"github.com/plimsoll-io/plimsoll/internal/harness/testenv"
)

func TestMain(m *testing.M) { lab.Main(m) }

const (
	// interval is the Prometheus operator's default, for scrapes and for rules.
	interval = 30 * time.Second
	// growFor is how long each writer takes to reach its limit or the eviction line.
	growFor = 2 * time.Minute

	limitEvent, limitEviction, diskEviction = "NearStorageLimit", "the eviction of grower", "the eviction of bystander"
)

// warnings has, for each, the eviction that it is about, and how long before that it must come. One with no goal only has to come.
var warnings = []struct {
	name, eviction string
	goal           time.Duration
}{
	{limitEvent, limitEviction, 30 * time.Second},
	{"PlimsollPodNearLimit", limitEviction, 0},
	{"PlimsollDiskFilling", diskEviction, 0},
	{"PlimsollEvictionCannotHelp", diskEviction, 0},
	{"PlimsollPodsLostToDiskPressure", diskEviction, 0},
}

// TestWarningsComeInTime has a pod grow to its limit on one node, while the host fills the disk of another.
func TestWarningsComeInTime(t *testing.T) {
	l := lab.Fresh(t, lab.Options{})
	other := l.AddNode(t, lab.Options{Disk: "1G"})
	prometheus := l.StartPrometheus(interval)
	bystander := other.StartPod("bystander", "")
	l.Eventually("both agents to be scraped", func() error {
		if series, err := prometheus.Query("plimsoll_report_timestamp_seconds"); len(series) < 2 {
			return errors.Join(err, fmt.Errorf("it has %v", series))
		}
		return nil
	})

	grower := l.StartPod("grower", "", lab.WithEmptyDir("scratch"), func(pod *corev1.Pod) {
		pod.Spec.Containers[0].Resources.Limits = corev1.ResourceList{corev1.ResourceEphemeralStorage: resource.MustParse("120Mi")}
	})
	const grow = `start=$(date +%s%3N); while sleep 0.2; do fallocate -l $(($2 * ($(date +%s%3N) - start) / $3)) "$1" 2>/dev/null; done`
	span := fmt.Sprint(growFor.Milliseconds())
	l.Background(grow, lab.EmptyDirPath(grower, "scratch")+"/file", fmt.Sprint(120<<20), span)
	toLine := other.Sh(`set -- $(stat -f -c '%a %b %S' /var/lib/kubelet); echo $((($1 - $2 / 10) * $3))`)
	other.Background(grow, "/var/lib/kubelet/backup.tar", toLine, span)

	began, seen := time.Now(), map[string]time.Duration{}
	see := func(what, words string) {
		if seen[what] == 0 {
			seen[what] = time.Since(began)
			t.Logf("%s after %s: %s", what, seen[what].Round(time.Second), words)
		}
	}
	testenv.Within(t, 8*time.Minute, "every warning and both evictions", func() (missing error) {
		time.Sleep(500 * time.Millisecond)
		alerts, _ := prometheus.Alerts()
		for _, alert := range alerts {
			if alert.State == "firing" {
				see(alert.Labels["alertname"], alert.Annotations["summary"]+" "+alert.Annotations["description"])
			}
		}
		for _, pod := range []*corev1.Pod{grower, bystander} {
			for _, event := range l.Events("Pod", pod.Name) {
				if event.Reason == "Evicted" {
					event.Reason = "the eviction of " + pod.Name
				}
				see(event.Reason, event.Message)
			}
		}
		for _, w := range warnings {
			if seen[w.name] == 0 || seen[w.eviction] == 0 {
				missing = fmt.Errorf("%s or %s has not come", w.name, w.eviction)
			}
		}
		return missing
	})

	var out strings.Builder
	fmt.Fprintf(&out, "Seconds from the start of the growth, in one run, with %s.\n\n", page.Machine(t))
	fmt.Fprintln(&out, "| Warning | It came at | The kubelet evicted at |\n|---|---|---|")
	for _, w := range warnings {
		fmt.Fprintf(&out, "| `%s` | %.0f | %.0f |\n", w.name, seen[w.name].Seconds(), seen[w.eviction].Seconds())
		if lead := seen[w.eviction] - seen[w.name]; w.goal > 0 && lead < w.goal {
			t.Errorf("%s came %s before %s", w.name, lead, w.eviction)
		}
	}
	page.Write(t, "warnings", out.String())
}
