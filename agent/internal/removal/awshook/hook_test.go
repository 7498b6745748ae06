package awshook

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes/fake"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"

	"github.com/plimsoll-io/plimsoll/agent/internal/removal/detach"
	"github.com/plimsoll-io/plimsoll/agent/internal/removal/observer"
	"github.com/plimsoll-io/plimsoll/agent/internal/source/kube"
	"github.com/plimsoll-io/plimsoll/internal/harness/fakeasg"
	"github.com/plimsoll-io/plimsoll/internal/harness/testenv"
)

const ours, drainer = "plimsoll", "drain"

func id(i int) string { return fmt.Sprintf("i-%017x", i) }

// rig is the real SDK, the fake service, and a cluster whose nodes all have the same volumes.
type rig struct {
	fakeasg.Service
	t        *testing.T
	nodes    typedcorev1.NodeInterface
	settings Settings

	mu    sync.Mutex
	left  []detach.Volume
	doubt error
}

func newRig(t *testing.T, nodes int) *rig {
	r := &rig{
		t: t, nodes: fake.NewSimpleClientset().CoreV1().Nodes(), left: []detach.Volume{{Name: "pv-1"}},
		settings: Settings{Hook: ours, Interval: 20 * time.Millisecond, Deadline: time.Hour},
	}
	server := httptest.NewServer(&r.Service)
	t.Cleanup(server.Close)
	for _, pair := range fakeasg.Env(server.URL) {
		key, value, _ := strings.Cut(pair, "=")
		t.Setenv(key, value)
	}
	for i := range nodes {
		node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint("n", i)}, Spec: corev1.NodeSpec{ProviderID: "aws:///eu-west-1a/" + id(i)}}
		if _, err := r.nodes.Create(t.Context(), node, metav1.CreateOptions{}); err != nil {
			t.Fatal(err)
		}
		r.InService(id(i))
	}
	return r
}

func (r *rig) NodeObjects() (nodes []*kube.Node) {
	list, _ := r.nodes.List(context.Background(), metav1.ListOptions{})
	for i := range list.Items {
		nodes = append(nodes, kube.NewNode(&list.Items[i], nil))
	}
	return nodes
}

func (r *rig) Remaining(string) ([]detach.Volume, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.left, r.doubt
}

// LocalData gives every node a local volume, which must hold no instance in any test.
func (r *rig) LocalData(*kube.Node) []string { return []string{"pv-local"} }

// detach takes the volumes away.
func (r *rig) detach(doubt error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.left, r.doubt = nil, doubt
}

func (r *rig) start() (hook *Hook, stop func()) {
	hook, err := New(r.t.Context(), r.settings, r.nodes, func() Cluster { return r }, slog.New(slog.NewTextHandler(r.t.Output(), nil)))
	if err != nil {
		r.t.Fatal(err)
	}
	ctx, cancel := context.WithCancel(r.t.Context())
	var running sync.WaitGroup
	running.Go(func() { hook.Run(ctx) })
	stop = func() { cancel(); running.Wait() }
	r.t.Cleanup(stop)
	return hook, stop
}

// more waits for n further calls of an action.
func (r *rig) more(action string, n int) {
	r.t.Helper()
	r.reach(action, len(r.Calls(action))+n)
}

func (r *rig) reach(action string, n int) {
	r.t.Helper()
	testenv.Eventually(r.t, fmt.Sprint(n, " calls of ", action), func() error {
		if got := len(r.Calls(action)); got < n {
			return fmt.Errorf("there were %d", got)
		}
		return nil
	})
}

func (r *rig) wantCompletions(want ...fakeasg.Call) {
	r.t.Helper()
	r.reach(fakeasg.Complete, len(want))
	r.more(fakeasg.Describe, 20)
	if diff := cmp.Diff(want, r.Calls(fakeasg.Complete)); len(want)+len(r.Calls(fakeasg.Complete)) > 0 && diff != "" {
		r.t.Fatalf("completions (-want +got):\n%s", diff)
	}
}

func (r *rig) wantCounts(hook *Hook, want Counts) {
	r.t.Helper()
	testenv.Eventually(r.t, "the counts", func() error {
		if got := hook.Counts(); got != want {
			return fmt.Errorf("they are %+v, want %+v", got, want)
		}
		return nil
	})
}

func completion(i int, refusal string) fakeasg.Call {
	return fakeasg.Call{Action: fakeasg.Complete, Instance: id(i), Result: "CONTINUE", Refusal: refusal}
}

func TestCompletesOnceAcrossRestarts(t *testing.T) {
	r := newRig(t, 2)
	r.Terminate(id(1), drainer, ours)
	hook, stop := r.start()
	r.more(fakeasg.Heartbeat, 2)
	r.wantCounts(hook, Counts{Held: 1})
	stop()

	hook, stop = r.start()
	r.more(fakeasg.Heartbeat, 2)
	r.wantCompletions()
	r.detach(nil)
	r.wantCompletions(completion(1, ""))
	r.wantCounts(hook, Counts{Detached: 1})
	stop()

	// The drainer's hook keeps the instance in the same state, so only a heartbeat tells the difference.
	hook, _ = r.start()
	r.more(fakeasg.Heartbeat, 2)
	r.wantCompletions(completion(1, ""))
	r.wantCounts(hook, Counts{})
}

func TestDoubtHoldsUntilTheDeadlineWhichOutlivesARestart(t *testing.T) {
	r := newRig(t, 1)
	r.detach(errors.New("the API server is away"))
	r.Terminate(id(0), ours)
	_, stop := r.start()
	r.more(fakeasg.Heartbeat, 3)
	r.wantCompletions()
	stop()

	since := observer.TerminatingSince(r.NodeObjects()[0])
	if since.IsZero() {
		t.Fatal("the start of the wait is not on the Node")
	}
	if err := observer.SetTerminating(t.Context(), r.nodes, r.NodeObjects()[0], since.Add(-r.settings.Deadline)); err != nil {
		t.Fatal(err)
	}
	hook, _ := r.start()
	r.wantCompletions(completion(0, ""))
	r.wantCounts(hook, Counts{Overdue: 1})
}

func TestAsksInBatchesAndPages(t *testing.T) {
	r := newRig(t, 120)
	r.detach(nil)
	r.Terminate(id(49), ours)
	r.Terminate(id(999), ours)
	hook, _ := r.start()
	r.wantCompletions(completion(49, ""))
	r.Terminate(id(119), ours)
	r.wantCompletions(completion(49, ""), completion(119, ""))
	r.wantCounts(hook, Counts{Detached: 2})
}

func TestHoldsAnInstanceWhoseNodeWasDeleted(t *testing.T) {
	r := newRig(t, 2)
	r.start()
	r.more(fakeasg.Describe, 1)
	if err := r.nodes.Delete(t.Context(), "n0", metav1.DeleteOptions{}); err != nil {
		t.Fatal(err)
	}
	r.more(fakeasg.Describe, 2)
	r.Terminate(id(0), ours)
	r.more(fakeasg.Heartbeat, 2)
	r.detach(nil)
	r.wantCompletions(completion(0, ""))
}

func TestAnInstanceBackInServiceLosesItsAnnotation(t *testing.T) {
	r := newRig(t, 1)
	r.Terminate(id(0), ours)
	hook, _ := r.start()
	r.more(fakeasg.Heartbeat, 2)
	if r.NodeObjects()[0].Leaving == "" {
		t.Error("a held node shows no sign of leaving")
	}
	r.InService(id(0))
	r.more(fakeasg.Describe, 3)
	r.wantCounts(hook, Counts{})
	if sign := r.NodeObjects()[0].Leaving; sign != "" {
		t.Errorf("the node is still %s", sign)
	}
}

func TestErrors(t *testing.T) {
	throttled := fakeasg.Fault{Status: http.StatusBadRequest, Code: "Throttling"}
	denied := fakeasg.Fault{Status: http.StatusForbidden, Code: "AccessDenied"}
	for name, test := range map[string]struct {
		action   string
		fault    fakeasg.Fault
		refusals []string
		counts   Counts
	}{
		"throttling is retried": {fakeasg.Describe, throttled, []string{""}, Counts{Detached: 1}},
		"contention is retried": {
			fakeasg.Complete, fakeasg.Fault{Status: http.StatusInternalServerError, Code: "ResourceContention"},
			[]string{"ResourceContention", ""}, Counts{Detached: 1},
		},
		"a lost answer completes nothing twice": {
			fakeasg.Complete, fakeasg.Fault{Status: http.StatusServiceUnavailable, Code: "ServiceUnavailable", Applied: true},
			[]string{"ServiceUnavailable", "ValidationError"}, Counts{},
		},
		"a refused poll":       {fakeasg.Describe, denied, []string{""}, Counts{Detached: 1, Errors: 1}},
		"a refused heartbeat":  {fakeasg.Heartbeat, denied, []string{""}, Counts{Detached: 1, Errors: 1}},
		"a refused completion": {fakeasg.Complete, denied, []string{"AccessDenied", ""}, Counts{Detached: 1, Errors: 1}},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, 1)
			r.detach(nil)
			r.Terminate(id(0), ours, drainer)
			r.Fail(test.action, test.fault)
			hook, _ := r.start()
			var want []fakeasg.Call
			for _, refusal := range test.refusals {
				want = append(want, completion(0, refusal))
			}
			r.wantCompletions(want...)
			r.wantCounts(hook, test.counts)
		})
	}
}

func TestNeedsARegion(t *testing.T) {
	r := newRig(t, 0)
	t.Setenv("AWS_REGION", "")
	t.Setenv("AWS_DEFAULT_REGION", "")
	if _, err := New(t.Context(), r.settings, r.nodes, nil, nil); err == nil || !strings.Contains(err.Error(), "AWS_REGION") {
		t.Errorf("New() = %v, want an error that names AWS_REGION", err)
	}
}

func TestInstanceID(t *testing.T) {
	for providerID, want := range map[string]string{
		"aws:///eu-west-1a/i-0123456789abcdef0":                "i-0123456789abcdef0",
		"aws:////i-0123abcd":                                   "i-0123abcd",
		"aws:///eu-west-1a/0a1b-2c3d/fargate-ip-10-0-0-1.ec2.": "",
		"gce://project/zone/i-0123456789abcdef0":               "",
		"":                                                     "",
	} {
		if got := instanceID(providerID); got != want {
			t.Errorf("instanceID(%q) = %q, want %q", providerID, got, want)
		}
	}
}

// The policy must allow what the hook calls, and no more.
func TestShippedPolicy(t *testing.T) {
	raw, err := os.ReadFile("../../../../deploy/examples/lifecycle-hook-iam-policy.json")
	if err != nil {
		t.Fatal(err)
	}
	var policy struct{ Statement []struct{ Action []string } }
	if err := json.Unmarshal(raw, &policy); err != nil {
		t.Fatal(err)
	}
	var allowed []string
	for _, statement := range policy.Statement {
		allowed = append(allowed, statement.Action...)
	}
	slices.Sort(allowed)
	want := []string{"autoscaling:" + fakeasg.Complete, "autoscaling:" + fakeasg.Describe, "autoscaling:" + fakeasg.Heartbeat}
	if diff := cmp.Diff(want, allowed); diff != "" {
		t.Errorf("actions (-want +got):\n%s", diff)
	}
}
