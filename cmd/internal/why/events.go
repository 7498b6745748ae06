package why

import (
	"cmp"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/types"
)

// events are those of one object, the oldest first.
type events []corev1.Event

// eventsOf returns an object's Events. It leaves out those of an earlier object of the same name, by their UID.
func (q *Inquiry) eventsOf(kind string, object metav1.ObjectMeta) events {
	selector := fields.SelectorFromSet(fields.Set{"involvedObject.kind": kind, "involvedObject.name": object.Name})
	// The Events of an object that has no namespace, such as a PersistentVolume, are kept in "default".
	list, err := q.client.Events(cmp.Or(object.Namespace, metav1.NamespaceDefault)).List(q.ctx, metav1.ListOptions{FieldSelector: selector.String()})
	if !q.wasRead("The Events of "+object.Name, err) {
		return nil
	}
	// An Event may have no UID. For a static pod the kubelet uses a UID of its own, which the mirror pod has as an
	// annotation.
	uids := []types.UID{"", object.UID, types.UID(object.Annotations[corev1.MirrorPodAnnotationKey])}
	own := slices.DeleteFunc(list.Items, func(e corev1.Event) bool { return !slices.Contains(uids, e.InvolvedObject.UID) })
	slices.SortStableFunc(own, func(a, b corev1.Event) int { return timeOf(a).Compare(timeOf(b)) })
	return own
}

// timeOf returns when an Event last happened. A writer that uses the API events.k8s.io sets EventTime, and Series once it
// repeats. Any other sets LastTimestamp.
func timeOf(e corev1.Event) time.Time {
	if e.Series != nil {
		return e.Series.LastObservedTime.Time
	}
	return cmp.Or(e.LastTimestamp.Time, e.EventTime.Time, e.CreationTimestamp.Time)
}

// latest returns the last Event that matches, or the zero Event.
func (list events) latest(matches func(corev1.Event) bool) corev1.Event {
	for _, e := range slices.Backward(list) {
		if matches(e) {
			return e
		}
	}
	return corev1.Event{}
}

func (list events) latestOf(reasons ...string) corev1.Event {
	return list.latest(func(e corev1.Event) bool { return slices.Contains(reasons, e.Reason) })
}

// isComplaint reports whether an Event is a Warning of Kubernetes's own, or of a driver's.
func isComplaint(e corev1.Event) bool { return e.Type == corev1.EventTypeWarning && !isPlimsolls(e) }

func isPlimsolls(e corev1.Event) bool { return e.Source.Component == "plimsoll" }

func quoteEvent(e corev1.Event) Quote {
	if e.Message == "" {
		return Quote{}
	}
	return Quote{From: "The Event " + e.Reason, Words: e.Message, Time: timeOf(e)}
}

// quoteFrom quotes words from a source such as "The scheduler". With no words it returns the zero Quote, so that cmp.Or
// can pick the first quote that has some.
func quoteFrom(from, words string) Quote {
	if words == "" {
		return Quote{}
	}
	return Quote{From: from, Words: words}
}
