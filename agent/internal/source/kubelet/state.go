// Package kubelet reads what the node itself shows of its kubelet, with no help from the API server.
//
// A Watcher finds the kubelet's process (process.go, socket.go), reads its settings (flags.go, config*.go,
// eviction.go), finds its folders and its runtime (discover.go, layout.go), and judges whether it is alive
// (health.go). The result is a State. Cgroups tells which pod any process belongs to.
//
// ReadVolumes (volume*.go) lists the volumes in the kubelet's folders. It reads those folders and the
// mount table, and never enters a volume, so it can neither hang on one nor keep one busy.
//
// The kubelet is whoever listens on the pod-resources socket, or else is found by its name among root's processes
// outside any pod. Its settings are read once for each such process, and again while State.Problem is not empty. The
// runtime is asked where images and layers are kept; with containerd, the place of a container's real layer decides, so
// root_path and other snapshotters are followed. While a given --kubelet-root does not exist, the kubelet is reported as
// missing, no filesystem is nodefs, and the search goes on.
//
// # Assumptions
//
// Tests under a real kubelet show these:
//
//   - The layout of its folders for emptyDirs, logs, and CSI, raw block, subPath and local volumes, with Kubernetes
//     1.30 and 1.34.
//   - A pod's cgroup has "pod" and the pod's UID in its name, with cgroup v1 and cgroupfs, and with v2 and systemd.
//   - It removes a deleted pod's containers at once only if it sees one end after it has finished with the pod.
//
// These are known only from reading:
//
//   - Its settings come from the file, then from drop-ins as merge patches, then from flags. The default thresholds
//     come only with a file (cmd/kubelet/app/server.go).
//   - It ignores a grace period that is shortened after it has begun to stop the pod (a bug report to Kubernetes).
//   - MicroK8s expands variables in its file of flags. k3s hides its flags, has drop-ins from 1.32, and evicts at 5%.
//     RKE2 logs to a file (their source and docs).
//
// EKS, GKE, Talos, k0s, OpenShift and Bottlerocket have not been checked against their own source.
package kubelet

import (
	"github.com/plimsoll-io/plimsoll/agent/internal/source/cri"
)

// Health is what local evidence says of the kubelet's process.
type Health string

// The kubelet's states of health.
const (
	// HealthUnknown is a machine on which no kubelet was ever seen, or whose processes are hidden.
	HealthUnknown Health = ""
	HealthAlive   Health = "Alive"
	// HealthDead and HealthFrozen have lasted longer than a restart takes.
	HealthDead   Health = "Dead"
	HealthFrozen Health = "Frozen"
)

// State is the latest that is known of the kubelet.
type State struct {
	Layout
	Eviction Eviction
	// Runtime is the connection to the kubelet's container runtime. It is nil until a kubelet is found.
	Runtime *cri.Client
	// PID is the kubelet's process, or 0 when none runs.
	PID    int
	Health Health
	// NodeName is the name that the kubelet's flags give the node, if they do.
	NodeName string
	// Unit is the systemd service that runs the kubelet, if one is known to.
	Unit string
	// Problem says what could not be found or read. It is empty when all was.
	Problem string
}
