// Package cluster reads the whole cluster's view from the API server. Unlike package agent, it builds on any
// operating system.
package cluster

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/plimsoll-io/plimsoll/agent/api"
	"github.com/plimsoll-io/plimsoll/agent/internal/removal/blockers"
	"github.com/plimsoll-io/plimsoll/agent/internal/removal/leases"
	"github.com/plimsoll-io/plimsoll/agent/internal/removal/observer"
	"github.com/plimsoll-io/plimsoll/agent/internal/source/kube"
	"github.com/plimsoll-io/plimsoll/internal/apiclient"
)

// The values of Settings.Blockers.Autoscaler.
const (
	ClusterAutoscaler = blockers.ClusterAutoscaler
	Karpenter         = blockers.Karpenter
)

// Settings are the rules by which the view is judged. Start from DefaultSettings.
type Settings struct {
	Blockers blockers.Rules
	Leases   leases.Policy
	// StuckAfter is how long a volume's release may take.
	StuckAfter time.Duration
}

// DefaultSettings returns the defaults of the flags.
func DefaultSettings() Settings {
	return Settings{Blockers: blockers.DefaultRules(), Leases: leases.DefaultPolicy(), StuckAfter: 2 * time.Minute}
}

// Validate names each setting that cannot work.
func (s Settings) Validate() error {
	if s.StuckAfter <= 0 {
		return fmt.Errorf("--stuck-after is %v, but must be positive", s.StuckAfter)
	}
	return errors.Join(s.Blockers.Validate(), s.Leases.Validate())
}

// Connect finds the cluster as kubectl would. It sends no request.
func Connect(kubeconfig string) (*apiclient.Client, error) { return kube.Connect(kubeconfig) }

// Read returns the cluster's view, once. It writes nothing.
func Read(ctx context.Context, client *apiclient.Client, s Settings) (*api.Cluster, error) {
	return observer.Look(ctx, client, observer.Settings(s))
}
