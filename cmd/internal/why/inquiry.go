package why

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/plimsoll-io/plimsoll/internal/apiclient"
	"github.com/plimsoll-io/plimsoll/internal/text"
)

const (
	// slowestStep is how long a step may take, with no complaint from Kubernetes, before it is stuck.
	slowestStep = 2 * time.Minute
	// maxFollowed bounds how many of the pods or nodes that an object has are looked into.
	maxFollowed = 3
)

// Inquiry answers one question. It changes nothing in the cluster.
type Inquiry struct {
	// AlsoOn, unless it is empty, names a node whose agent is asked even if nothing leads there, as --node asks. That is
	// done last, and only if no problem has been found elsewhere.
	AlsoOn string
	// History, unless it is nil, is asked about a pod that has been evicted.
	History AskHistory

	ctx      context.Context
	client   *apiclient.Client
	askAgent AskAgent
	now      time.Time

	seen, unchecked []string
	// These keep what has been read, since several steps may need it.
	podsIn      map[string][]corev1.Pod
	replies     map[agentQuestion]*Reply
	attachments *storagev1.VolumeAttachmentList
	// following has the chain of objects that led to the present one. See follow.
	following []string
}

// agentQuestion is the node whose agent was asked, and the name that it was asked about.
type agentQuestion struct{ node, name string }

// New returns an Inquiry that ends with ctx.
func New(ctx context.Context, client *apiclient.Client, askAgent AskAgent) *Inquiry {
	return &Inquiry{ctx: ctx, client: client, askAgent: askAgent, now: time.Now(), podsIn: map[string][]corev1.Pod{}, replies: map[agentQuestion]*Reply{}}
}

// Pod answers for a pod.
func (q *Inquiry) Pod(pod *corev1.Pod) Answer {
	return q.answer(podName(pod), q.alsoOn(nameForAgent(pod), q.pod(pod)))
}

// Claim answers for a claim.
func (q *Inquiry) Claim(claim *corev1.PersistentVolumeClaim) Answer {
	return q.answer(claimName(claim), q.alsoOn(claim.Spec.VolumeName, q.claim(claim)))
}

// Volume answers for a PersistentVolume.
func (q *Inquiry) Volume(pv *corev1.PersistentVolume) Answer {
	return q.answer(volumeName(pv.Name), q.alsoOn(pv.Name, q.volume(pv)))
}

// Node says whether a node can be removed, and what holds it.
func (q *Inquiry) Node(node *corev1.Node) Answer { return q.answer("node "+node.Name, q.node(node)) }

// alsoOn adds what the agent on AlsoOn knows of a name to a finding that has no problem yet.
func (q *Inquiry) alsoOn(name string, f finding) finding {
	if q.AlsoOn == "" || name == "" || len(f.problems) > 0 {
		return f
	}
	if len(q.silentNode(q.AlsoOn)) > 0 {
		q.cannotCheck("The node " + q.AlsoOn + ", which is gone or does not report.")
		return f
	}
	f.problems = q.agentProblems(q.AlsoOn, name)
	if len(f.problems) > 0 {
		f.summary = "is in trouble on " + q.AlsoOn
	}
	return f
}

func (q *Inquiry) answer(name string, f finding) Answer {
	a := Answer{State: Healthy, Summary: "The " + name + " " + f.summary + ".", Seen: q.seen, Unchecked: q.unchecked}
	for _, p := range f.problems {
		// Several pods or volumes often come to the same thing.
		if !slices.ContainsFunc(a.Problems, func(o Problem) bool { return isSame(o, p) }) {
			a.Problems = append(a.Problems, p)
		}
	}
	if len(a.Problems) > 0 {
		a.State = Stuck
	} else if f.isWaiting {
		a.State = Waiting
	}
	return a
}

// isSame reports whether two problems come to the same thing, by whichever way each was reached.
func isSame(a, b Problem) bool {
	return slices.Equal(a.Evidence[a.links:], b.Evidence[b.links:]) && a.Quote.Words == b.Quote.Words && slices.Equal(a.Remedy, b.Remedy)
}

// follow returns what look finds of an object. A pod can wait for a claim that waits for that pod, so an object that is
// already in the chain gets the zero finding, which ends the search.
func (q *Inquiry) follow(name string, look func() finding) finding {
	if slices.Contains(q.following, name) {
		return finding{}
	}
	q.following = append(q.following, name)
	defer func() { q.following = q.following[:len(q.following)-1] }()
	return look()
}

// note adds a sentence to the answer's Seen: something that is worth knowing, and is no problem.
func (q *Inquiry) note(sentence string) { q.seen = appendOnce(q.seen, sentence) }

// cannotCheck adds a sentence to the answer's Unchecked.
func (q *Inquiry) cannotCheck(sentence string) { q.unchecked = appendOnce(q.unchecked, sentence) }

func appendOnce(sentences []string, sentence string) []string {
	if slices.Contains(sentences, sentence) {
		return sentences
	}
	return append(sentences, sentence)
}

// wasRead reports whether err is nil, and otherwise notes what has not been checked.
func (q *Inquiry) wasRead(what string, err error) bool {
	if failed, isRequest := errors.AsType[*url.Error](err); isRequest {
		err = failed.Err // Without the URL, which tells the reader nothing.
	}
	switch {
	case apierrors.IsForbidden(err):
		q.cannotCheck(what + ", which you may not read.")
	case err != nil:
		q.cannotCheck(fmt.Sprintf("%s, which could not be read: %v.", what, err))
	}
	return err == nil
}

// get reads one object by name. It returns nil if there is none, and isAbsent is then true. It also returns nil if the
// read fails, and then notes what, such as "node n1", as unchecked.
func get[T, L runtime.Object](q *Inquiry, objects apiclient.Objects[T, L], name, what string) (_ T, isAbsent bool) {
	object, err := objects.Get(q.ctx, name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) || !q.wasRead("The "+what, err) {
		var none T
		return none, apierrors.IsNotFound(err)
	}
	return object, false
}

// fromCache lets the API server answer a list from memory.
var fromCache = metav1.ListOptions{ResourceVersion: "0"}

// firstFew returns the first maxFollowed items of a list, and notes the rest as unchecked, as in "2 more of its pods".
func firstFew[T any](q *Inquiry, list []T, what string) []T {
	if more := len(list) - maxFollowed; more > 0 {
		q.cannotCheck(fmt.Sprintf("%d more %s.", more, what))
	}
	return list[:min(len(list), maxFollowed)]
}

func (q *Inquiry) ago(at time.Time) string { return text.Duration(q.now.Sub(at)) }

func (q *Inquiry) isOverdue(since time.Time) bool { return q.now.Sub(since) >= slowestStep }
