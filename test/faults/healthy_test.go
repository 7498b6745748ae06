//go:build e2e && soak

package faults

import (
	"errors"
	"fmt"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/plimsoll-io/plimsoll/internal/harness/lab"
	"github.com/plimsoll-io/plimsoll/internal/harness/workloads"
)

// TestAHealthyNode runs all the real workloads on a disk that is half full, under an agent that enforces and a real Prometheus.
func TestAHealthyNode(t *testing.T) {
	l := lab.Fresh(t, lab.Options{Disk: "20G", AgentArgs: []string{"--eviction=enforce", "--reclaim"}})
	l.Kubectl("apply", "-f", lab.Repo("deploy", "enforce.yaml"))
	l.Run("fallocate", "-l", "8G", "/var/log/ballast")
	prometheus := l.StartPrometheus(30 * time.Second)
	scratch := lab.WithEmptyDir("data")
	pods := []*corev1.Pod{
		startWorkload(t, l, workloads.Postgres, onClaim(l, "postgres", 2<<30)),
		startWorkload(t, l, workloads.Redis, onClaim(l, "redis", 1<<30)),
		startWorkload(t, l, workloads.Etcd, onClaim(l, "etcd", 1<<30)),
		startWorkload(t, l, workloads.Compiler, scratch, limitedTo("1Gi")),
		startWorkload(t, l, workloads.Unpack, scratch, limitedTo("1Gi")),
		startWorkload(t, l, workloads.Logger, scratch, limitedTo("150Mi")),
		startWorkload(t, l, workloads.Logrotate, scratch, limitedTo("500Mi")),
	}
	staysQuiet(t, l, *soakFor, func() error {
		alerts, err := prometheus.Alerts()
		for _, alert := range alerts {
			// This node has no observer.
			if alert.State == "firing" && alert.Labels["alertname"] != "PlimsollObserverDown" {
				err = errors.Join(err, fmt.Errorf("%v fires: %v", alert.Labels, alert.Annotations))
			}
		}
		return err
	}, pods...)
}
