package plugin

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/plimsoll-io/plimsoll/agent/api"
	"github.com/plimsoll-io/plimsoll/agent/cluster"
)

// This file finds a workload, such as a Deployment, by its kind and name.

// workloadKind describes a kind of workload that is built into Kubernetes. path and resource are its place in the API.
type workloadKind struct {
	path, resource string
	// template is the path from the workload's spec to its pod template, for use in a patch. It is nil for a Job, whose
	// template cannot be changed.
	template []string
}

var workloadKinds = map[string]workloadKind{
	"Deployment":            {"/apis/apps/v1", "deployments", []string{"template"}},
	"StatefulSet":           {"/apis/apps/v1", "statefulsets", []string{"template"}},
	"DaemonSet":             {"/apis/apps/v1", "daemonsets", []string{"template"}},
	"ReplicaSet":            {"/apis/apps/v1", "replicasets", []string{"template"}},
	"ReplicationController": {"/api/v1", "replicationcontrollers", []string{"template"}},
	"CronJob":               {"/apis/batch/v1", "cronjobs", []string{"jobTemplate", "spec", "template"}},
	"Job":                   {"/apis/batch/v1", "jobs", nil},
}

func isBuiltInWorkload(kind string) bool { return workloadKinds[kind].resource != "" }

// workload is one that was found, with the containers that its pods have.
type workload struct {
	namespace  string
	name       api.Workload
	containers []corev1.Container
}

// workloadList is the part of a list that all those kinds have in common.
type workloadList struct {
	Items []struct {
		Metadata metav1.ObjectMeta
		Spec     struct {
			Template    corev1.PodTemplateSpec
			JobTemplate struct {
				Spec struct{ Template corev1.PodTemplateSpec }
			}
		}
	}
}

// findWorkload looks a workload up in the namespace, or in all. A kind that Kubernetes does not have is known by its pods.
func (p *plugin) findWorkload(ctx context.Context, kind, name string) (workload, error) {
	find := p.workloadsByPods
	if isBuiltInWorkload(kind) {
		find = p.workloadsNamed
	}
	switch found, err := find(ctx, kind, name); {
	case err != nil:
		return workload{}, fmt.Errorf("look for the %s %s: %w", kind, name, err)
	case len(found) == 0 && p.namespace != "":
		return workload{}, fmt.Errorf("no %s is named %q in the namespace %s; -A looks in all", kind, name, p.namespace)
	case len(found) == 0:
		return workload{}, fmt.Errorf("no %s is named %q", kind, name)
	case len(found) > 1:
		return workload{}, fmt.Errorf("%d namespaces have a %s named %s: choose one, as with -n %s", len(found), kind, name, found[0].namespace)
	default:
		return found[0], nil
	}
}

// workloadsNamed reads a built-in workload from the API server. It asks for JSON, so that one type can decode every
// kind.
func (p *plugin) workloadsNamed(ctx context.Context, kind, name string) (found []workload, _ error) {
	of := workloadKinds[kind]
	document, err := p.client.Core.Get().AbsPath(of.path).Namespace(p.namespace).Resource(of.resource).
		Param("fieldSelector", "metadata.name="+name).SetHeader("Accept", runtime.ContentTypeJSON).Do(ctx).Raw()
	var list workloadList
	if err == nil {
		err = json.Unmarshal(document, &list)
	}
	for _, item := range list.Items {
		w := workload{item.Metadata.Namespace, api.NewWorkload(kind, name), slices.Concat(item.Spec.Template.Spec.Containers, item.Spec.JobTemplate.Spec.Template.Spec.Containers)}
		// A ReplicaSet or a Job stands for the workload that owns it. The agents keep peaks under the owner's name, and a
		// patch must go to the owner too. A Job that was started by hand from a CronJob has no minute in its name, so its
		// pods do not show their CronJob, and the agents know it as itself.
		if owner := metav1.GetControllerOf(&item.Metadata); owner != nil {
			isScheduledJob := owner.Kind == "CronJob" && cluster.IsScheduledJob(name, item.Metadata.CreationTimestamp.Time)
			if isScheduledJob || owner.Kind == "Deployment" || owner.Kind == "Rollout" {
				w.name = api.NewWorkload(owner.Kind, owner.Name)
			}
		}
		found = append(found, w)
	}
	return found, err
}

// workloadsByPods finds a custom workload by the owners of the pods, once in each namespace. The kind may be typed as
// kubectl takes it, such as cloneset, clonesets or clonesets.apps.kruise.io.
func (p *plugin) workloadsByPods(ctx context.Context, kind, name string) (found []workload, _ error) {
	kind, _, _ = strings.Cut(kind, ".")
	err := p.eachPod(ctx, p.namespace, func(pod *corev1.Pod) {
		own := cluster.WorkloadOf(pod)
		isMeant := own.Is(api.NewWorkload(kind, name)) || own.Is(api.NewWorkload(strings.TrimSuffix(kind, "s"), name))
		if isMeant && !slices.ContainsFunc(found, func(w workload) bool { return w.namespace == pod.Namespace }) {
			found = append(found, workload{pod.Namespace, own, pod.Spec.Containers})
		}
	})
	return found, err
}

// eachPod visits the pods of a namespace, or of all. It holds only a page of them at a time.
func (p *plugin) eachPod(ctx context.Context, namespace string, visit func(*corev1.Pod)) error {
	for options := (metav1.ListOptions{Limit: 1000}); ; {
		page, err := p.client.Pods(namespace).List(ctx, options)
		if err != nil {
			return err
		}
		for i := range page.Items {
			visit(&page.Items[i])
		}
		options.Continue = page.Continue
		if page.Continue == "" {
			return nil
		}
	}
}
