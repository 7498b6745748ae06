package volumes

import (
	"os"
	"path"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/component-helpers/storage/ephemeral"

	"github.com/plimsoll-io/plimsoll/agent/internal/source"
	"github.com/plimsoll-io/plimsoll/agent/internal/source/kubelet"
	"github.com/plimsoll-io/plimsoll/stats"
)

// need is one volume that a pod asks for, and that the kubelet has to mount or write.
type need struct {
	// name is the volume's name in the pod's spec, and claim that of its PersistentVolumeClaim, if it has one.
	name, claim string
	// driver is a CSI driver or an in-tree plugin. For a claim it is empty until the PersistentVolume has been read.
	driver string
	// source says in words what a Secret or ConfigMap volume is made from, such as "the Secret tls".
	source string
}

// awaitsVolumes reports whether a pod has yet to get a sandbox, which the kubelet makes only once every volume is there.
func awaitsVolumes(pod *corev1.Pod) bool {
	hasSandbox := slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == corev1.PodReadyToStartContainers && c.Status == corev1.ConditionTrue
	})
	runs := slices.ContainsFunc(containerStatuses(pod), func(c corev1.ContainerStatus) bool { return c.State.Running != nil })
	ended := pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed
	return pod.DeletionTimestamp == nil && !ended && !hasSandbox && !runs
}

// needsOf lists the volumes that a pod's containers use. It leaves out those that cannot be seen to arrive, such as a hostPath.
func needsOf(pod *corev1.Pod) (needs []need) {
	used := map[string]bool{}
	for _, c := range slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers) {
		for _, m := range c.VolumeMounts {
			used[m.Name] = true
		}
		for _, d := range c.VolumeDevices {
			used[d.Name] = true
		}
	}
	for _, v := range pod.Spec.Volumes {
		n := need{name: v.Name, driver: pluginOf(v.NFS != nil, v.ISCSI != nil, v.FC != nil, false)}
		switch {
		case v.PersistentVolumeClaim != nil:
			n.claim = v.PersistentVolumeClaim.ClaimName
		case v.Ephemeral != nil:
			n.claim = ephemeral.VolumeClaimName(pod, &v)
		case v.CSI != nil:
			n.driver = v.CSI.Driver
		case v.Secret != nil:
			n.driver, n.source = "kubernetes.io/secret", "the Secret "+v.Secret.SecretName
		case v.ConfigMap != nil:
			n.driver, n.source = "kubernetes.io/configmap", "the ConfigMap "+v.ConfigMap.Name
		case v.Projected != nil:
			n.driver = "kubernetes.io/projected"
		}
		if used[v.Name] && (n.claim != "" || n.driver != "") {
			needs = append(needs, n)
		}
	}
	return needs
}

// pluginOf names the in-tree plugin that mounts a volume of one of these kinds.
func pluginOf(nfs, iscsi, fibreChannel, local bool) string {
	switch {
	case nfs:
		return "kubernetes.io/nfs"
	case iscsi:
		return "kubernetes.io/iscsi"
	case fibreChannel:
		return "kubernetes.io/fc"
	case local:
		return kubelet.LocalPlugin
	}
	return ""
}

// filesWritten reports whether the kubelet has written the files of a Secret, ConfigMap or projected volume. The
// kubelet writes them to a hidden folder and then links "..data" to that, so the link shows that they are there. On a
// network or FUSE mount even looking for the link could hang, so there the files are taken to be written.
func (t *Tracker) filesWritten(node source.Facts, podUID string, n need) bool {
	dir := kubelet.PodVolumeDir(node.Kubelet.Root, podUID, n.driver, n.name)
	if node.Mounts.KindOnPath(dir) != stats.Local {
		return true
	}
	_, err := os.Lstat(t.opts.Host.Path(path.Join(dir, "..data")))
	return !os.IsNotExist(err)
}
