package kube

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

func TestAHeartbeatIsNoChange(t *testing.T) {
	node := &corev1.Node{Status: corev1.NodeStatus{Conditions: []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}}}}
	for name, change := range map[string]func(*View){
		"a heartbeat": func(*View) {},
		"a condition": func(v *View) { v.Node.Status.Conditions[0].Status = corev1.ConditionFalse },
		"a volume":    func(v *View) { v.Node.Status.VolumesInUse = []corev1.UniqueVolumeName{"data"} },
		"a cordon":    func(v *View) { v.Node.Spec.Unschedulable = true },
		"no Node":     func(v *View) { v.Node = nil },
		"a pod":       func(v *View) { v.Pods = map[types.UID]*corev1.Pod{"1": {}} },
		"a problem":   func(v *View) { v.Problem = "away" },
	} {
		next := &View{Node: node.DeepCopy()}
		next.Node.ResourceVersion, next.Node.Status.Conditions[0].LastHeartbeatTime = "2", metav1.Now()
		change(next)
		if differs := next.differsFrom(&View{Node: node}); differs != (name != "a heartbeat") {
			t.Errorf("with %s the view differs: %v", name, differs)
		}
	}
}
