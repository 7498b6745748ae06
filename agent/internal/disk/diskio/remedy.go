package diskio

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/types"

	"github.com/plimsoll-io/plimsoll/agent/internal/source/kube"
	"github.com/plimsoll-io/plimsoll/internal/text"
)

// This file words the remedies for the verdicts of verdict.go. The agent only prints these commands, and never runs
// them.

// pod returns nil for a service, and for a pod that the API server has not shown.
func (n *node) pod(c *cgroup) *corev1.Pod { return n.Cluster.Pods[types.UID(c.podUID)] }

// makeRoom says how to get a heavy user off a disk. It gives a command only for a pod whose work can wait or go elsewhere: one
// with a claim may be the database that the disk is there for.
func (p *picture) makeRoom(n *node, heavy *cgroup) (remedy, command, risk string) {
	pod := n.pod(heavy)
	if pod == nil {
		return "Have it do that work more slowly or at a quieter time, or give it a disk of its own. If it is the container runtime, " +
			"it is unpacking images or writing containers' logs.", "", ""
	}
	brief, deletion := kube.NewBriefPod(pod), text.Shell("kubectl", "delete", "pod", pod.Name, "-n", pod.Namespace)
	hasHostData := slices.ContainsFunc(kube.WritableVolumes(pod), func(v corev1.Volume) bool { return v.HostPath != nil })
	switch owner := brief.Controller; {
	case len(kube.Claims(pod)) > 0 || brief.Mirror:
		// Neither a pod with a claim nor a static pod gets a command, only the general advice below.
	case owner.Group == "batch" && owner.Kind == "Job":
		return "Suspend its Job. At a quieter time, resume it with the same command and \"suspend\":false.",
			text.Shell("kubectl", "patch", "job/"+owner.Name, "-n", pod.Namespace, "-p", `{"spec":{"suspend":true}}`),
			"The Job's pods are deleted, on every node. They leave their work half done, and start from the beginning."
	case owner.Kind == "":
		return "If its work can wait, delete the pod.", deletion,
			"Its emptyDirs and its unsaved work are lost. Nothing makes this pod again, so keep its manifest."
	case owner.Group == "apps" && owner.Kind == "ReplicaSet" && !hasHostData:
		return "Move it to another node. Once it runs there, or if it stays Pending: " + text.Shell("kubectl", "uncordon", n.Name),
			text.Shell("kubectl", "cordon", n.Name) + " && " + deletion,
			"Its emptyDirs and its unsaved work are lost. It is down until another node takes it, and will load that node's disk as much."
	}
	return "Have it do that work more slowly or at a quieter time, or move it or those that wait to another disk.", "", ""
}

// doubleMemory returns the command that doubles the memory limit of a pod's workload, if that has one such limit and can be changed.
func doubleMemory(pod *corev1.Pod) (command, risk string) {
	if pod == nil {
		return "", ""
	}
	limited := slices.DeleteFunc(slices.Clone(pod.Spec.Containers), func(c corev1.Container) bool { return c.Resources.Limits.Memory().IsZero() })
	workload := kube.WorkloadOf(pod)
	if kind, _ := workload.Split(); len(limited) != 1 || !slices.Contains([]string{"Deployment", "StatefulSet", "DaemonSet"}, kind) {
		return "", ""
	}
	doubled := resource.NewQuantity(2*limited[0].Resources.Limits.Memory().Value(), resource.BinarySI)
	return text.Shell("kubectl", "set", "resources", strings.ToLower(string(workload)), "-n", pod.Namespace, "-c", limited[0].Name, "--limits=memory="+doubled.String()),
		"All of the workload's pods are restarted, and lose their emptyDirs."
}
