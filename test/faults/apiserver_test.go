//go:build e2e

package faults

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"testing"
	"time"

	"k8s.io/client-go/rest"

	"github.com/plimsoll-io/plimsoll/agent/api"
	"github.com/plimsoll-io/plimsoll/internal/harness/lab"
	"github.com/plimsoll-io/plimsoll/internal/harness/testenv"
)

// kubeletBackOff is how long a kubelet may miss changes to its pods after a long loss of the API server. It
// waits up to a minute to watch again, is told that its version is too old, and waits as long again to list.
const kubeletBackOff = 2 * time.Minute

// withoutAPIServer fills the disk during a fault. No pod may be evicted while the fault lasts, and the
// hog must be once it is repaired.
func (tr *trial) withoutAPIServer(name string, span time.Duration, fault, repair func()) {
	tr.t.Helper()
	hog, goAhead := tr.startHog(name)
	before := tr.Report().Eviction.Totals.Evictions
	fault()
	goAhead()
	tr.stays(span, func(r api.Report) error {
		if n := r.Eviction.Totals.Evictions - before; n > 0 {
			return fmt.Errorf("%d evictions during the fault", n)
		}
		return podsFresh(r)
	})
	if result := tr.Plimsoll("check", string(api.FilesystemNearlyFull)); result.Code != 1 {
		tr.t.Errorf("%s: the full disk is not reported on the node: %v", name, result)
	}
	repair()
	// The condition was raised while the agent could not write it to the Node. It stays True for half a
	// minute after the hog has gone, so there is time to see it.
	tr.WaitCondition(api.FilesystemNearlyFull, api.StatusTrue)
	testenv.Within(tr.t, kubeletBackOff+testenv.Patience, "the kubelet to hear of the eviction", func() error {
		if tr.Exists(hog) {
			return errors.New("the hog is still there")
		}
		return nil
	})
	tr.WaitReport("the pressure to end", decided("None"))
}

func TestAPIServerAway(t *testing.T) {
	tr := begin(t, lab.Fresh(t, enforcing()))
	server := tr.Service("apiserver")
	tr.withoutAPIServer("away", 2*time.Minute, func() {
		server.Kill()
		tr.WaitReport("the loss to be reported", lacks("apiserver"))
	}, func() {
		server.Start()
		tr.Eventually("the API server to be back", func() error {
			return tr.Client.Discovery().RESTClient().Get().AbsPath("/readyz").Do(t.Context()).Error()
		})
	})
	tr.end(api.FilesystemNearlyFull)
}

func TestAPIServerFrozenAndRefusing(t *testing.T) {
	const span = 25 * time.Second
	tr := begin(t, lab.Fresh(t, enforcing()))
	server := tr.Service("apiserver")
	tr.withoutAPIServer("frozen", span, server.Freeze, server.Thaw)
	tr.withoutAPIServer("refused", span, func() { tr.Kubectl("delete", "clusterrolebinding", "plimsoll") }, func() {
		tr.Kubectl("create", "clusterrolebinding", "plimsoll", "--clusterrole=plimsoll", "--serviceaccount=plimsoll:plimsoll")
	})
	tr.end(api.FilesystemNearlyFull)
}

// throttle uses API Priority and Fairness to give the agent the fewest concurrent requests ("seats") that
// it can. The API server refuses any more with 429.
const throttle = `
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: PriorityLevelConfiguration
metadata: {name: throttled}
spec:
  type: Limited
  limited: {nominalConcurrencyShares: 0, borrowingLimitPercent: 0, limitResponse: {type: Reject}}
---
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: FlowSchema
metadata: {name: throttled}
spec:
  matchingPrecedence: 100
  priorityLevelConfiguration: {name: throttled}
  rules:
    - subjects: [{kind: ServiceAccount, serviceAccount: {namespace: plimsoll, name: plimsoll}}]
      resourceRules: [{verbs: ["*"], apiGroups: ["*"], resources: ["*"], namespaces: ["*"], clusterScope: true}]
`

// occupySeat takes the one seat that every priority level has, with requests in the agent's name that never end.
func (tr *trial) occupySeat(ctx context.Context) {
	config := rest.CopyConfig(tr.Config)
	config.Impersonate.UserName = "system:serviceaccount:plimsoll:plimsoll"
	client, err := rest.HTTPClientFor(config)
	if err != nil {
		tr.t.Fatal(err)
	}
	occupy := func() {
		body, sender := io.Pipe()
		defer body.Close()
		defer context.AfterFunc(ctx, func() { _ = sender.Close() })()
		request, _ := http.NewRequestWithContext(ctx, http.MethodPost, config.Host+"/api/v1/namespaces/default/events", body)
		request.Header.Set("Content-Type", "application/json")
		if response, err := client.Do(request); err == nil {
			_ = response.Body.Close()
		}
	}
	go func() {
		for ; ctx.Err() == nil; time.Sleep(10 * time.Millisecond) {
			occupy()
		}
	}()
	tr.Eventually("the seat to be taken", func() error {
		response, err := client.Get(config.Host + "/api/v1/nodes/" + tr.NodeName)
		if err != nil {
			return err
		}
		_ = response.Body.Close()
		if response.StatusCode != http.StatusTooManyRequests {
			return errors.New(response.Status)
		}
		return nil
	})
}

func TestAPIServerThrottling(t *testing.T) {
	const span = 40 * time.Second
	tr := begin(t, lab.Fresh(t, enforcing()))
	ctx, freeSeat := context.WithCancel(t.Context())
	var began time.Time
	tr.withoutAPIServer("throttled", span, func() {
		tr.Apply(throttle)
		tr.Kubectl("wait", "--for=condition=Dangling=False", "flowschema/throttled")
		tr.occupySeat(ctx)
		began = time.Now()
	}, func() {
		refused := slices.DeleteFunc(tr.AgentRequests(began), func(r lab.Request) bool { return r.Response.Code != http.StatusTooManyRequests })
		perSecond := float64(len(refused)) / time.Since(began).Seconds()
		t.Logf("the agent was refused %.1f times a second", perSecond)
		if len(refused) == 0 || perSecond > 5 {
			t.Error("the agent was never throttled, or does not back off")
		}
		freeSeat()
		tr.Kubectl("delete", "flowschema", "throttled")
	})
	tr.end(api.FilesystemNearlyFull)
}
