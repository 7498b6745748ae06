package why

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
)

// A tenant chooses a mount's path, and much of what the kubelet says about it.
func FuzzWords(f *testing.F) {
	f.Add(`error mounting "/var/lib/kubelet/x" to rootfs at "/etc/(a": not a directory`, "/etc/(a")
	f.Add(`hostPath type check failed: $(reboot) is not a directory`, "\xff[")
	f.Fuzz(func(t *testing.T, words, mountPath string) {
		pod := &corev1.Pod{Spec: corev1.PodSpec{Containers: []corev1.Container{{VolumeMounts: []corev1.VolumeMount{{Name: "data", MountPath: mountPath}}}}}}
		p := withRemedy(Problem{Realm: Storage, Quote: Quote{Words: words}}, pod)
		if p.Quote.Words != words || len(p.Remedy) != 1 {
			t.Fatalf("the words are lost, or have no remedy: %+v", p)
		}
		if p.Remedy[0].Command != "" {
			t.Errorf("somebody else's words became the command %q", p.Remedy[0].Command)
		}
	})
}
