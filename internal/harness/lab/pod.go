package lab

import (
	"context"
	"errors"
	"os"
	"path"
	"slices"
	"strconv"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Image is busybox, and is on every node.
const Image = "lab.local/busybox:1"

// KubeletRoot is the kubelet's folder on every node.
const KubeletRoot = "/var/lib/kubelet"

// ContainerName is the name of the one container that NewPod gives a pod.
const ContainerName = "main"

// PodOption changes a pod before it is created.
type PodOption func(*corev1.Pod)

// WithVolume mounts a volume of any kind at /name.
func WithVolume(name string, source corev1.VolumeSource) PodOption {
	return func(pod *corev1.Pod) {
		pod.Spec.Volumes = append(pod.Spec.Volumes, corev1.Volume{Name: name, VolumeSource: source})
		c := &pod.Spec.Containers[0]
		c.VolumeMounts = append(c.VolumeMounts, corev1.VolumeMount{Name: name, MountPath: "/" + name})
	}
}

// WithEmptyDir mounts an emptyDir at /name.
func WithEmptyDir(name string) PodOption {
	return WithVolume(name, corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}})
}

// WithClaim mounts a claim at /name.
func WithClaim(name string) PodOption {
	return WithVolume(name, corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: name}})
}

// WithFSGroup has the kubelet give every file of the pod's volumes to a group.
func WithFSGroup(group int64) PodOption {
	return func(pod *corev1.Pod) { pod.Spec.SecurityContext = &corev1.PodSecurityContext{FSGroup: &group} }
}

// NewPod describes a pod for this node that runs a busybox shell script and then sleeps. It ends at once
// on SIGTERM.
func (l *Lab) NewPod(name, script string, options ...PodOption) *corev1.Pod {
	// The kubelet would read $$ and $(NAME) in a command as its own syntax.
	script = strings.ReplaceAll(script, "$", "$$")
	pod := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Name: name, Namespace: l.Namespace, Labels: map[string]string{"app": name}},
		Spec: corev1.PodSpec{
			NodeSelector:                  l.nodeSelector(),
			DNSPolicy:                     corev1.DNSDefault,
			TerminationGracePeriodSeconds: new(int64(2)),
			AutomountServiceAccountToken:  new(false),
			Containers: []corev1.Container{{
				Name: ContainerName, Image: Image, ImagePullPolicy: corev1.PullNever,
				Command: []string{"sh", "-c", "trap exit TERM; (:\n" + script + "\n) & sleep 999999 & wait"},
			}},
		},
	}
	for _, option := range options {
		option(pod)
	}
	return pod
}

func (l *Lab) nodeSelector() map[string]string {
	return map[string]string{corev1.LabelHostname: l.NodeName}
}

// StartPod creates NewPod's pod and waits until it runs.
func (l *Lab) StartPod(name, script string, options ...PodOption) *corev1.Pod {
	l.t.Helper()
	return l.WaitRunning(l.Create(l.NewPod(name, script, options...)))
}

// Create creates a pod and does not wait.
func (l *Lab) Create(pod *corev1.Pod) *corev1.Pod {
	l.t.Helper()
	pod, err := l.Client.CoreV1().Pods(pod.Namespace).Create(l.t.Context(), pod, metav1.CreateOptions{})
	l.must(err)
	return pod
}

// TemplateOf returns the template from which a workload makes copies of a pod.
func TemplateOf(pod *corev1.Pod) corev1.PodTemplateSpec {
	return corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: pod.Labels}, Spec: pod.Spec}
}

// CreateDeployment creates a Deployment that keeps one copy of a pod running, and does not wait.
func (l *Lab) CreateDeployment(pod *corev1.Pod) {
	l.t.Helper()
	_, err := l.Client.AppsV1().Deployments(pod.Namespace).Create(l.t.Context(), &appsv1.Deployment{
		ObjectMeta: pod.ObjectMeta,
		Spec: appsv1.DeploymentSpec{
			Selector: &metav1.LabelSelector{MatchLabels: pod.Labels},
			Template: TemplateOf(pod),
		},
	}, metav1.CreateOptions{})
	l.must(err)
}

// CreateStatefulSet is CreateDeployment for a StatefulSet.
func (l *Lab) CreateStatefulSet(pod *corev1.Pod) {
	l.t.Helper()
	_, err := l.Client.AppsV1().StatefulSets(pod.Namespace).Create(l.t.Context(), &appsv1.StatefulSet{
		ObjectMeta: pod.ObjectMeta,
		Spec: appsv1.StatefulSetSpec{
			Selector: &metav1.LabelSelector{MatchLabels: pod.Labels},
			Template: TemplateOf(pod),
		},
	}, metav1.CreateOptions{})
	l.must(err)
}

// WaitRunning waits until the pod is ready, and returns it as it then is.
func (l *Lab) WaitRunning(pod *corev1.Pod) *corev1.Pod {
	l.t.Helper()
	return waitObject(l, l.Client.CoreV1().Pods(pod.Namespace).Get, pod.Name, "to be ready", ready)
}

func ready(pod *corev1.Pod) bool {
	return pod.DeletionTimestamp == nil && slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue
	})
}

// Delete deletes a pod and does not wait.
func (l *Lab) Delete(pod *corev1.Pod) {
	l.t.Helper()
	l.must(l.Client.CoreV1().Pods(pod.Namespace).Delete(l.t.Context(), pod.Name, metav1.DeleteOptions{}))
}

// Exists reports whether the API server still has the pod, and not just another of the same name.
func (l *Lab) Exists(pod *corev1.Pod) bool {
	l.t.Helper()
	now, err := l.Client.CoreV1().Pods(pod.Namespace).Get(l.t.Context(), pod.Name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return false
	}
	l.must(err)
	return now.UID == pod.UID
}

// WaitGone waits until the API server no longer has the pod.
func (l *Lab) WaitGone(pod *corev1.Pod) {
	l.t.Helper()
	l.Eventually("pod "+pod.Name+" to go", func() error {
		if l.Exists(pod) {
			return errors.New("it is still there")
		}
		return nil
	})
}

// InPod runs a shell script in the pod's first container, and returns its output.
func (l *Lab) InPod(pod *corev1.Pod, script string) string {
	l.t.Helper()
	return l.Kubectl("exec", "--namespace", pod.Namespace, pod.Name, "--", "sh", "-ec", script)
}

// PID is the process id, in the node's PID namespace, of a running pod's first container.
func (l *Lab) PID(pod *corev1.Pod) int {
	l.t.Helper()
	id := strings.TrimPrefix(pod.Status.ContainerStatuses[0].ContainerID, "containerd://")
	text, err := os.ReadFile(l.Path("/run/containerd/io.containerd.runtime.v2.task/k8s.io", id, "init.pid"))
	l.must(err)
	pid, err := strconv.Atoi(string(text))
	l.must(err)
	return pid
}

// PodDir is a path in the kubelet's folder for a pod.
func PodDir(pod *corev1.Pod, elem ...string) string {
	return path.Join(append([]string{KubeletRoot, "pods", string(pod.UID)}, elem...)...)
}

// EmptyDirPath is where the node keeps a pod's emptyDir.
func EmptyDirPath(pod *corev1.Pod, name string) string {
	return PodDir(pod, "volumes", "kubernetes.io~empty-dir", name)
}

// deletePods deletes the namespace, so that no controller in it makes more pods, and cuts the pods'
// grace period short.
func (l *Lab) deletePods() {
	ctx, cancel := context.WithTimeout(context.Background(), requestTimeout)
	defer cancel()
	_ = l.Client.CoreV1().Namespaces().Delete(ctx, l.Namespace, metav1.DeleteOptions{})
	_ = l.Client.CoreV1().Pods(l.Namespace).DeleteCollection(ctx, metav1.DeleteOptions{GracePeriodSeconds: new(int64(1))}, metav1.ListOptions{})
}
