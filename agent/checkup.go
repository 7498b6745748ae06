package agent

import (
	"context"
	"time"

	authorizationv1 "k8s.io/api/authorization/v1"

	"github.com/plimsoll-io/plimsoll/agent/api"
	"github.com/plimsoll-io/plimsoll/agent/internal/disk/writecap"
)

// checkup answers "kubectl plimsoll doctor" with this agent's settings and problems. It adds the rehearsals that are at
// most since old: the incidents in which the agent only observed, with whom it would have evicted and whom the kubelet
// did.
func (a *agent) checkup(ctx context.Context, report *api.Report, since time.Duration) (api.Checkup, error) {
	if report == nil {
		return api.Checkup{}, errStarting
	}
	c := api.Checkup{
		Version: a.config.Version, Mode: report.Eviction.Mode, Paused: report.Eviction.Paused, Problem: report.Eviction.Problem,
		Method: report.Usage.Method, MethodReason: report.Usage.Reason, Missing: report.Missing,
		Reclaim: a.config.Reclaim, CapWrites: a.config.CapWrites,
	}
	c.Cap, c.CapReason = a.capState()
	c.MayNotEvict = c.Mode == api.EvictionEnforce && !report.Lacks(api.SourceAPIServer) && a.lacksTheRightToEvict(ctx)
	if a.history == nil {
		c.RehearsalGap = errNoHistory.Error()
	} else {
		c.Rehearsals, c.RehearsalGap = a.history.Rehearsals(ctx, report.Time.Add(-since))
	}
	return c, nil
}

// capState says whether this node can refuse a pod's writes. Only an agent that makes caps has tested that. Any other
// can tell only whether the kernel plainly lacks something.
func (a *agent) capState() (_ api.CapState, reason string) {
	if a.capper != nil {
		if state := a.capper.State(); state.Ready {
			return api.CapWorks, ""
		} else if state.Problem != "" {
			return api.CapUnavailable, state.Problem
		}
	}
	if err := writecap.CheckKernel(a.config.host()); err != nil {
		return api.CapUnavailable, err.Error()
	}
	return api.CapUntested, ""
}

// lacksTheRightToEvict is true only if the API server says so.
func (a *agent) lacksTheRightToEvict(ctx context.Context) bool {
	namespaces := a.config.EvictionNamespaces
	if len(namespaces) == 0 {
		namespaces = []string{""}
	}
	for _, namespace := range namespaces {
		allowed, err := a.client.May(ctx, authorizationv1.ResourceAttributes{Namespace: namespace, Verb: "create", Resource: "pods", Subresource: "eviction"})
		if err == nil && !allowed {
			return true
		}
	}
	return false
}
