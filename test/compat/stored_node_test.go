package compat

import (
	"errors"
	"net/http/httptest"
	"path"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/plimsoll-io/plimsoll/internal/harness/fakeasg"
	"github.com/plimsoll-io/plimsoll/internal/harness/testenv"
)

// Only the annotation plimsoll.io/protection tells that the label and the annotation example.com/keep
// are the observer's.
func TestCleanupRemovesWhatAReleaseLeftOnANode(t *testing.T) {
	kubeletsOwn := []corev1.NodeConditionType{corev1.NodeReady, corev1.NodeMemoryPressure, corev1.NodeDiskPressure, corev1.NodePIDPressure}
	forEachRelease(t, func(t *testing.T, dir string) {
		before := decode[corev1.Node](t, read(t, dir+"/stored/node.json"))
		cluster := startAPIServer(t, before)
		output(t, "cleanup", "--kubeconfig="+cluster.Kubeconfig)
		after := cluster.Node(t)

		checkKeys := func(kind string, before, after map[string]string) {
			for key := range before {
				ours := strings.HasPrefix(key, "plimsoll.io/") || key == "example.com/keep"
				if _, left := after[key]; left == ours {
					t.Errorf("broken promise: the %s %s: written by the release: %t, left by cleanup: %t", kind, key, ours, left)
				}
			}
		}
		checkKeys("label", before.Labels, after.Labels)
		checkKeys("annotation", before.Annotations, after.Annotations)
		for _, c := range after.Status.Conditions {
			if !slices.Contains(kubeletsOwn, c.Type) {
				t.Errorf("broken promise: cleanup left the condition %s", c.Type)
			}
		}
	})
}

// The node still has volumes, so the hook lets its machine go only at the deadline. That has passed
// only for an observer that reads when the wait began.
func TestStoredWaitOfALifecycleHookKeepsItsDeadline(t *testing.T) {
	forEachRelease(t, func(t *testing.T, dir string) {
		node := decode[corev1.Node](t, read(t, dir+"/stored/node.json"))
		const key = "plimsoll.io/terminating"
		node.Annotations[key] = ageTo(t, node.Annotations[key], time.Hour)(node.Annotations[key])
		cluster := startAPIServer(t, node)
		var group fakeasg.Service
		group.Terminate(path.Base(node.Spec.ProviderID), "plimsoll")
		server := httptest.NewServer(&group)
		t.Cleanup(server.Close)
		address := freeAddress(t)
		start(t, append(fakeasg.Env(server.URL), "observer", "--listen="+address, "--kubeconfig="+cluster.Kubeconfig,
			"--lifecycle-hook=plimsoll", "--lifecycle-interval=1s", "--lifecycle-deadline=59m")...)
		testenv.Eventually(t, "the hook to end at its deadline", func() error {
			if now := cluster.Node(t).Annotations[key]; now != "" && timestamp.FindString(now) != timestamp.FindString(node.Annotations[key]) {
				t.Fatalf("broken promise: the wait began again: %s was %s and is %s", key, node.Annotations[key], now)
			}
			if !strings.Contains(waitOK(t, "tcp", address, "/metrics"), `plimsoll_lifecycle_completions_total{reason="Deadline"} 1`) {
				return errors.New("it has not")
			}
			return nil
		})
	})
}
