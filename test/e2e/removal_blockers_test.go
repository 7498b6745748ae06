//go:build e2e

package e2e

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"text/template"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/plimsoll-io/plimsoll/agent/api"
	"github.com/plimsoll-io/plimsoll/internal/harness/lab"
)

// blockerObjects has one workload for each rule. No pod starts, since its image is not on the node, and
// that keeps the test light. The finished pod is the exception.
const blockerObjects = `
{{define "spec"}}nodeName: {{.Node}}, automountServiceAccountToken: false, containers: [{name: c, image: absent, imagePullPolicy: Never}]{{end}}
{{range .Sets}}
---
apiVersion: apps/v1
kind: ReplicaSet
metadata: {name: {{.Name}}, namespace: {{or .Namespace $.Namespace}}}
spec:
  replicas: {{or .Replicas 2}}
  selector: {matchLabels: {app: {{.Name}}}}
  template:
    metadata: {labels: {app: {{.Name}}}, annotations: { {{.Annotations}} }}
    spec: { {{template "spec" $}}, volumes: [{{.Volume}}]}
{{end}}
{{range .Pods}}
---
apiVersion: v1
kind: Pod
metadata: {name: {{.Name}}-0, namespace: {{$.Namespace}}, annotations: { {{.Annotations}} }}
spec: { {{template "spec" $}} }
{{end}}
---
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: daemon, namespace: {{.Namespace}}}
spec:
  selector: {matchLabels: {app: daemon}}
  template:
    metadata: {labels: {app: daemon}}
    spec: { {{template "spec" .}}, volumes: [{name: a, emptyDir: {}}]}
---
apiVersion: v1
kind: Pod
metadata: {name: finished-0, namespace: {{.Namespace}}}
spec: {nodeName: {{.Node}}, restartPolicy: Never, containers: [{name: c, image: "{{.Image}}", command: ["true"]}]}
---
apiVersion: v1
kind: Pod
metadata:
  name: mirror-0
  namespace: {{.Namespace}}
  annotations: {kubernetes.io/config.mirror: static}
  # The kubelet deletes a mirror pod that has no static pod.
  finalizers: [lab.test/keep]
spec: { {{template "spec" .}}, terminationGracePeriodSeconds: 600}
---
apiVersion: v1
kind: Pod
metadata:
  name: orphan-0
  namespace: {{.Namespace}}
  ownerReferences: [{apiVersion: apps/v1, kind: ReplicaSet, name: gone, uid: "1", controller: true}]
  # The garbage collector deletes a pod that has no owner.
  finalizers: [lab.test/keep]
spec: { {{template "spec" .}}, terminationGracePeriodSeconds: 600}
---
apiVersion: v1
kind: Pod
metadata: {name: lingering-0, namespace: {{.Namespace}}, finalizers: [lab.test/keep],
  ownerReferences: [{apiVersion: apps/v1, kind: ReplicaSet, name: gone, uid: "1", controller: true}]}
spec: { {{template "spec" .}}, terminationGracePeriodSeconds: 0}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: budgeted, namespace: {{.Namespace}}}
spec: {maxUnavailable: 0, selector: {matchLabels: {app: budgeted}}}
`

func TestEachBlockerRule(t *testing.T) {
	l := lab.Separate(t, lab.Options{})
	const safe = "cluster-autoscaler.kubernetes.io/safe-to-evict"
	type workload struct {
		Name, Namespace, Annotations, Volume string
		Replicas                             int
	}
	var objects strings.Builder
	err := template.Must(template.New("").Parse(blockerObjects)).Execute(&objects, struct {
		Node, Namespace, Image string
		Sets, Pods             []workload
	}{l.NodeName, l.Namespace, lab.Image, []workload{
		{Name: "plain"},
		{Name: "single", Replicas: 1},
		{Name: "system", Namespace: "kube-system"},
		{Name: "unsafe", Annotations: safe + `: "false"`},
		{Name: "scratch", Volume: "{name: a, emptyDir: {}}"},
		{Name: "cache", Volume: "{name: a, emptyDir: {}}", Annotations: safe + "-local-volumes: a"},
		{Name: "budgeted"},
		{Name: "karpenter", Annotations: "karpenter.sh/do-not-disrupt: 1h"},
	}, []workload{
		{Name: "bare"},
		{Name: "safe", Annotations: safe + `: "true"`},
		{Name: "batch", Annotations: safe + ": on-completion"},
	}})
	if err != nil {
		t.Fatal(err)
	}
	l.Apply(objects.String())
	t.Cleanup(func() { l.Try("kubectl", "-n", "kube-system", "delete", "replicaset", "system", "--wait=false") })
	l.Kubectl("annotate", "node", l.NodeName, "cluster-autoscaler.kubernetes.io/scale-down-disabled=true", "karpenter.sh/do-not-disrupt=true")

	alone := []string{
		"DoNotDisruptAnnotation ", "DoNotDisruptAnnotation karpenter", "LocalStorage scratch", "NotReplicated bare",
		"NotSafeToEvictAnnotation unsafe", "ScaleDownDisabledAnnotation ", "WaitingForCompletion batch",
	}
	all := append([]string{"ControllerNotFound orphan", "MinReplicasReached single", "NotEnoughPdb budgeted", "UnmovableKubeSystemPod system"}, alone...)
	observer := l.StartObserver(nil, "--min-replica-count=2")
	l.WaitReport("the agent's blockers", func(r api.Report) error { return sameBlockers(alone, r.Blockers) })
	l.Eventually("the observer to count each reason", func() error {
		var errs []error
		m := observer.Scrape()
		for _, blocker := range all {
			reason, _, _ := strings.Cut(blocker, " ")
			if nodes, _ := m.Sum("plimsoll_underused_unremovable_nodes", "reason", reason); nodes < 1 {
				errs = append(errs, errors.New("none is counted for "+reason))
			}
		}
		return errors.Join(errs...)
	})
	// The lingering pod blocks until 30 s after its deletion, so that is the last to come right.
	l.Eventually("the blockers in the cluster's view", func() error {
		time.Sleep(time.Second)
		view := readCluster(t, l, "--min-replica-count=2")
		return sameBlockers(all, view.Nodes[slices.IndexFunc(view.Nodes, func(n api.ClusterNode) bool { return n.Name == l.NodeName })].Blockers)
	})
	if err := errors.Join(l.Scrape().Want(6, "plimsoll_node_unremovable"), l.Scrape().Want(1, "plimsoll_node_underused")); err != nil {
		t.Error(err)
	}

	followAlert(t, l, "PlimsollUnderusedNodesUnremovable", nil, l.NodeName, "NotEnoughPdb")
	l.Kubectl("delete", "poddisruptionbudget", "budgeted")
	l.Kubectl("annotate", "node", l.NodeName, "cluster-autoscaler.kubernetes.io/scale-down-disabled-")
	l.Eventually("reasons to return to zero", func() error {
		return errors.Join(observer.Scrape().Want(0, "plimsoll_unremovable_nodes", "reason", "NotEnoughPdb"),
			l.Scrape().Want(0, "plimsoll_node_unremovable", "reason", "ScaleDownDisabledAnnotation"))
	})
}

// sameBlockers compares with "reason workload" pairs.
func sameBlockers(want []string, blockers []api.Blocker) error {
	var got []string
	for _, b := range blockers {
		_, name, _ := strings.Cut(b.Pod, "/")
		workload, _, _ := strings.Cut(name, "-")
		got = append(got, string(b.Reason)+" "+workload)
	}
	slices.Sort(got)
	if diff := cmp.Diff(slices.Sorted(slices.Values(want)), slices.Compact(got)); diff != "" {
		return fmt.Errorf("(-want +got):\n%s", diff)
	}
	return nil
}
