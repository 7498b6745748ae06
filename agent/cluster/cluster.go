// Package cluster reads the whole cluster's view from the API server: the nodes, what keeps each from being removed,
// and the volumes that wait to leave them.
//
// It is the kubectl plugin's way into agent/internal, which the plugin may not import, so most of it only forwards.
// Unlike package agent, it builds on any operating system.
package cluster

import (
	"context"
	"errors"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/plimsoll-io/plimsoll/agent/api"
	"github.com/plimsoll-io/plimsoll/agent/internal/removal/blockers"
	"github.com/plimsoll-io/plimsoll/agent/internal/removal/detach"
	"github.com/plimsoll-io/plimsoll/agent/internal/removal/leases"
	"github.com/plimsoll-io/plimsoll/agent/internal/removal/observer"
	"github.com/plimsoll-io/plimsoll/agent/internal/source/kube"
	"github.com/plimsoll-io/plimsoll/internal/apiclient"
)

// The values of Settings.Blockers.Autoscaler.
const (
	ClusterAutoscaler = blockers.ClusterAutoscaler
	Karpenter         = blockers.Karpenter
)

// Settings are the rules by which the view is judged. Start from DefaultSettings.
type Settings struct {
	Blockers blockers.Rules
	Leases   leases.Policy
	// StuckAfter is how long a volume's release may take.
	StuckAfter time.Duration
}

// DefaultSettings returns the defaults of the flags.
func DefaultSettings() Settings {
	return Settings{Blockers: blockers.DefaultRules(), Leases: leases.DefaultPolicy(), StuckAfter: 2 * time.Minute}
}

// Validate names each setting that cannot work.
func (s Settings) Validate() error {
	if s.StuckAfter <= 0 {
		return fmt.Errorf("--stuck-after is %v, but must be positive", s.StuckAfter)
	}
	return errors.Join(s.Blockers.Validate(), s.Leases.Validate())
}

// Connect finds the cluster as kubectl would. It sends no request.
func Connect(kubeconfig string) (*apiclient.Client, error) { return kube.Connect(kubeconfig) }

// Read returns the cluster's view, once. It writes nothing.
func Read(ctx context.Context, client *apiclient.Client, s Settings) (*api.Cluster, error) {
	return observer.Look(ctx, client, observer.Settings(s))
}

type (
	// DetachOptions are the settings of a wait for a node's volumes to leave.
	DetachOptions = detach.Options
	// DetachStatus lists the volumes that have yet to.
	DetachStatus = detach.Status
	// DetachVolume is one of those.
	DetachVolume = detach.Volume
)

// ErrDetachTimeout is the error of such a wait when its timeout passes.
var ErrDetachTimeout = detach.ErrTimeout

// WaitDetached returns nil once the API server shows no volume in use or attached on a node, but for those of the pods that a
// drain leaves in place. While it cannot tell, it waits.
func WaitDetached(ctx context.Context, client *apiclient.Client, node string, o DetachOptions) (DetachStatus, error) {
	return detach.WaitFromAfar(ctx, client, node, o)
}

// AgentSilentAfter is longer than an agent leaves between two heartbeats of a condition.
const AgentSilentAfter = detach.AgentSilentAfter

// AttachmentName returns the name of a CSI volume's VolumeAttachment on a node.
func AttachmentName(driver, handle, node string) string {
	return kube.AttachmentName(driver, handle, node)
}

// Leaving returns the sign that a node is to be removed, such as "cordoned", or "" if it shows none.
func Leaving(node *corev1.Node) string { return kube.Leaving(node) }

// IsOnlyOn reports whether a bound volume's data is on a node alone.
func IsOnlyOn(pv *corev1.PersistentVolume, node *corev1.Node) bool {
	return len(detach.NewVolumes([]*kube.Volume{kube.NewVolume(pv)}).LocalTo(&kube.Node{Name: node.Name, Labels: node.Labels})) > 0
}

// Finished reports whether a pod's containers have ended for good.
func Finished(pod *corev1.Pod) bool { return kube.Finished(pod) }

// SaysOverOwnLimit reports whether the kubelet's message is that of an eviction for a storage limit of the pod's own.
func SaysOverOwnLimit(message string) bool { return kube.SaysOverOwnLimit(message) }

// Claims returns the names of a pod's claims.
func Claims(pod *corev1.Pod) []string { return kube.Claims(pod) }

// ImageVolumeNamedIn returns the name of the pod's volume whose image an error of the kubelet's quotes, or "".
func ImageVolumeNamedIn(words string, pod *corev1.Pod) string {
	return kube.ImageVolumeNamedIn(words, pod)
}

// WorkloadOf returns what makes a pod.
func WorkloadOf(pod *corev1.Pod) api.Workload { return kube.WorkloadOf(pod) }

// IsScheduledJob reports whether a Job has a name as a CronJob gives those that it starts by itself.
func IsScheduledJob(name string, created time.Time) bool { return kube.IsScheduledJob(name, created) }
