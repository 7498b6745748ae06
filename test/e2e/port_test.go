//go:build e2e

package e2e

import (
	"fmt"
	"strings"
	"testing"

	"github.com/plimsoll-io/plimsoll/agent/api"
	"github.com/plimsoll-io/plimsoll/internal/harness/lab"
)

// testAPodLearnsOnlyHealth asks the agent and the observer from a pod, with that pod's own service account's token too.
func testAPodLearnsOnlyHealth(t *testing.T, l *lab.Lab) {
	pod := l.StartPod("curious", "")
	token := l.Kubectl("create", "token", "default")
	observer := l.Kubectl("get", "pods", "--namespace", lab.AgentNamespace, "--selector", "app.kubernetes.io/component=observer", "-o", "jsonpath={.items[0].status.podIP}")
	for _, ip := range []string{l.AgentPod().Status.PodIP, observer} {
		for route, want := range map[string]string{
			":9731/healthz": "ok", ":9731/metrics": "401", ":9731/v1/report": "404", fmt.Sprintf(":%d/v1/report", api.ReaderPort): "Connection refused",
		} {
			for _, header := range []string{"Accept: */*", "Authorization: Bearer " + token} {
				if got := l.InPod(pod, fmt.Sprintf("wget -q -O - --header '%s' http://%s%s 2>&1 || true", header, ip, route)); !strings.Contains(got, want) || len(got) > 200 {
					t.Errorf("%s%s gives a pod %.300q, want %s", ip, route, got, want)
				}
			}
		}
	}
}
