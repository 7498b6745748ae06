package kube

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/record"
	"k8s.io/client-go/tools/record/util"

	"github.com/plimsoll-io/plimsoll/internal/text"
)

const (
	// maxEventMessage is the API server's limit, in bytes.
	maxEventMessage = 1024
	// maxQueuedEvents bounds the memory that Events take while the API server is away.
	maxQueuedEvents = 1000
	// An Event is sent up to eventTries times, which with the back-off spans about two minutes.
	eventTries = 12
	// flushTimeout is how long a shutdown waits for the queued Events to be sent.
	flushTimeout = time.Second
)

// Event is one Kubernetes Event to post.
type Event struct {
	// Object is what the Event is about. Its zero value means this Node.
	Object          corev1.ObjectReference
	Warning         bool
	Reason, Message string
}

// PodReference names a pod as the object of an Event. For a mirror pod, kubectl describe looks for Events with its static
// pod's UID, hence DiskUID.
func PodReference(pod *corev1.Pod) corev1.ObjectReference {
	return corev1.ObjectReference{APIVersion: "v1", Kind: "Pod", Namespace: pod.Namespace, Name: pod.Name, UID: DiskUID(pod)}
}

// ClaimReference names a claim as the object of an Event. Without its UID, kubectl describe does not show the Event.
func ClaimReference(namespace, name string, uid types.UID) corev1.ObjectReference {
	return corev1.ObjectReference{APIVersion: "v1", Kind: "PersistentVolumeClaim", Namespace: namespace, Name: name, UID: uid}
}

// Emitter posts an agent's Events. It stands in for client-go's broadcaster, which drops its queue at
// shutdown and whose goroutines cannot be waited for.
type Emitter struct {
	watcher *Watcher
	log     *slog.Logger
	queue   chan *corev1.Event
	// correlator limits the rate of Events, and turns a repeated one into a patch of its count.
	correlator *record.EventCorrelator
}

// NewEmitter returns an Emitter for the watcher's node.
func NewEmitter(watcher *Watcher, log *slog.Logger) *Emitter {
	return &Emitter{watcher, log, make(chan *corev1.Event, maxQueuedEvents), record.NewEventCorrelatorWithOptions(record.CorrelatorOptions{})}
}

// Emit queues an Event for Run to post. It never blocks.
func (e *Emitter) Emit(event Event) {
	node, object, now, kind := e.watcher.name, event.Object, metav1.Now(), corev1.EventTypeNormal
	if object.Name == "" {
		// The kubelet gives a Node's name as its UID, and kubectl describe looks for that.
		object = corev1.ObjectReference{APIVersion: "v1", Kind: "Node", Name: node, UID: types.UID(node)}
	}
	if event.Warning {
		kind = corev1.EventTypeWarning
	}
	select {
	case e.queue <- &corev1.Event{
		ObjectMeta:     metav1.ObjectMeta{Name: util.GenerateEventName(object.Name, now.UnixNano()), Namespace: cmp.Or(object.Namespace, metav1.NamespaceDefault)},
		InvolvedObject: object, Type: kind, Reason: event.Reason, Message: text.Truncate(text.Line(event.Message), maxEventMessage),
		FirstTimestamp: now, LastTimestamp: now, Count: 1,
		Source: corev1.EventSource{Component: "plimsoll", Host: node}, ReportingController: "plimsoll", ReportingInstance: node,
	}:
	default:
		e.log.Warn("Dropped an Event, because too many wait to be sent", "reason", event.Reason)
	}
}

// Run posts the queued Events until ctx ends, and then tries each one that is left once.
func (e *Emitter) Run(ctx context.Context) {
	// Requests outlive ctx by flushTimeout.
	requests, cancel := context.WithCancel(context.WithoutCancel(ctx))
	defer cancel()
	defer context.AfterFunc(ctx, func() { time.AfterFunc(flushTimeout, cancel) })()
	for ctx.Err() == nil || len(e.queue) > 0 {
		select {
		case <-ctx.Done():
		case event := <-e.queue:
			if err := e.post(requests, event, ctx.Done()); err != nil {
				e.log.Warn("Cannot post an Event", "reason", event.Reason, "error", err)
			}
		}
	}
}

// post sends one Event. It tries again until the API server takes or rejects it, the tries run out or stop closes.
// client-go itself repeats a request that the server asks to have sent later. With no cluster, Events are dropped.
func (e *Emitter) post(ctx context.Context, event *corev1.Event, stop <-chan struct{}) error {
	e.preferDeployment(ctx, event)
	correlated, err := e.correlator.EventCorrelate(event)
	if err != nil || correlated.Skip || e.watcher.client == nil {
		return err
	}
	backoff := Backoff(time.Second, 10*time.Second)
	for try := 1; ; try++ {
		err := e.send(ctx, correlated.Event, correlated.Patch)
		if _, refused := errors.AsType[*apierrors.StatusError](err); err == nil || refused || try == eventTries {
			return err
		}
		select {
		case <-stop:
			return err
		case <-time.After(backoff.Step()):
		}
	}
}

// send checks PausedAnnotation at the last moment, so that a pause also stops the queued Events.
func (e *Emitter) send(ctx context.Context, event *corev1.Event, patch []byte) (err error) {
	switch view := e.watcher.View(); {
	case view.Node == nil:
		return errors.New("the Node has not been read, so it may be paused")
	case view.Paused():
		return nil
	}
	events := e.watcher.client.Events(event.Namespace)
	if event.Count > 1 {
		_, err = events.Patch(ctx, event.Name, types.StrategicMergePatchType, patch, metav1.PatchOptions{})
	}
	// The first Event of a series may have expired since, or never have been sent.
	if event.Count == 1 || apierrors.IsNotFound(err) {
		_, err = events.Create(ctx, event, metav1.CreateOptions{})
	}
	return err
}
