package kube

import (
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// This file directs an Event about a pod to its workload too. Emitter (event.go) posts them.

// ForOwners returns an Event once for a pod and once for its workload, which outlasts it. The pod's owners read them, so the
// message must name no path and no other tenant.
func ForOwners(pod *corev1.Pod, event Event) []Event {
	event.Object = PodReference(pod)
	events := []Event{event}
	// A static pod has no workload: its mirror pod's controller is the Node.
	if workload, has := controllerOf(pod); has && workload.Kind != "Node" {
		event.Object = workload
		events = append(events, event)
	}
	return events
}

// preferDeployment moves an Event from a ReplicaSet to what controls it, which is where people look. If that cannot be read, it stays.
func (e *Emitter) preferDeployment(ctx context.Context, event *corev1.Event) {
	object := event.InvolvedObject
	if object.APIVersion != "apps/v1" || object.Kind != "ReplicaSet" || e.watcher.client == nil {
		return
	}
	ctx, stop := context.WithTimeout(ctx, 5*time.Second)
	defer stop()
	set, err := e.watcher.client.ReplicaSets(object.Namespace).Get(ctx, object.Name, metav1.GetOptions{})
	if err != nil || set.UID != object.UID {
		return
	}
	if deployment, has := controllerOf(set); has {
		event.InvolvedObject = deployment
	}
}
