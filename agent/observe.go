package agent

import (
	"context"
	"errors"

	"github.com/plimsoll-io/plimsoll/agent/internal/publish/metrics"
	"github.com/plimsoll-io/plimsoll/agent/internal/publish/server"
	"github.com/plimsoll-io/plimsoll/agent/internal/removal/awshook"
	"github.com/plimsoll-io/plimsoll/agent/internal/removal/observer"
	"github.com/plimsoll-io/plimsoll/agent/internal/source/kube"
)

// The observer runs once in a cluster, and not on each node. It sees what no node can, such as dead nodes and expired
// leases. docs/removal.md describes it.

// ObserverConfig holds the settings that Observe needs besides a Config. Start from DefaultObserverConfig.
type ObserverConfig struct {
	// ProtectLabel and ProtectAnnotation are each empty, or a "key=value" to put on protected nodes. Those are silent
	// nodes whose machines should not be replaced, because the fault is probably in the network.
	ProtectLabel, ProtectAnnotation string
	// Lifecycle configures the AWS Auto Scaling lifecycle hook, which holds a machine back until its volumes have left.
	Lifecycle awshook.Settings
}

// DefaultObserverConfig returns the defaults, with which the observer puts nothing on any node.
func DefaultObserverConfig() ObserverConfig {
	return ObserverConfig{Lifecycle: awshook.DefaultSettings()}
}

// Validate names each setting that cannot work.
func (oc ObserverConfig) Validate() error {
	_, err := observer.ParseProtection(oc.ProtectLabel, oc.ProtectAnnotation)
	return errors.Join(err, oc.Lifecycle.Validate())
}

// Observe serves the cluster's view as metrics until ctx ends, and keeps the protection marks and the
// lifecycle hook if they are asked for.
func Observe(ctx context.Context, c Config, oc ObserverConfig) error {
	client, err := kube.Connect(c.Kubeconfig)
	if err != nil {
		return err
	}
	protection, err := observer.ParseProtection(oc.ProtectLabel, oc.ProtectAnnotation)
	if err != nil {
		return err
	}
	workers := newWorkers(ctx, c.Log)
	defer workers.stop()

	o, nodes := observer.New(client, observer.Settings(c.Rules), c.Log), client.Nodes
	var hookCounts func() awshook.Counts
	if oc.Lifecycle.Hook != "" {
		hook, err := awshook.New(ctx, oc.Lifecycle, nodes, func() awshook.Cluster { return o.View() }, c.Log)
		if err != nil {
			return err
		}
		hookCounts = hook.Counts
		workers.start("lifecycle hook", hook.Run)
	}
	c.Log.Info("Starting the observer", "version", c.Version)
	workers.start("API server", o.Run)
	workers.start("protection", func(ctx context.Context) {
		protection.Keep(ctx, nodes, o.View, c.Log)
	})
	return server.Port{
		Address: c.Listen, WebConfigFile: c.WebConfigFile, TokenFile: c.MetricsTokenFile,
		Metrics: metrics.ClusterHandler(o.Cluster, hookCounts, c.Version),
		Healthy: o.Healthy, Ready: o.Ready, Log: c.Log,
	}.Serve(ctx)
}
