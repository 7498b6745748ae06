package agent

import (
	"context"
	"errors"
	"strings"

	"github.com/plimsoll-io/plimsoll/agent/api"
	"github.com/plimsoll-io/plimsoll/agent/internal/disk/du"
	"github.com/plimsoll-io/plimsoll/agent/internal/source"
	"github.com/plimsoll-io/plimsoll/agent/internal/source/kube"
	"github.com/plimsoll-io/plimsoll/internal/fspath"
	"github.com/plimsoll-io/plimsoll/stats"
	"github.com/plimsoll-io/plimsoll/stats/account"
)

// Du finds the largest folders and files of a pod or a claim as "namespace/name", of a PersistentVolume, or of a path
// that begins with "/" or ".". The running agent walks, or else this process does. Du calls progress a few times a
// second, and returns as soon as ctx ends. It changes nothing.
func Du(ctx context.Context, c Config, name string, progress func(api.Contents)) (api.Contents, error) {
	if isPath(name) {
		name = absolute(name)
	}
	contents, err := api.NewClient(c.RunDir).Du(ctx, name, progress)
	if errors.Is(err, api.ErrNoAgent) && ctx.Err() == nil {
		contents, err = duInProcess(ctx, c, name, progress)
	}
	return contents, err
}

// duInProcess walks when no agent is running.
func duInProcess(ctx context.Context, c Config, name string, progress func(api.Contents)) (api.Contents, error) {
	table, err := stats.ReadTable(c.host())
	if err != nil {
		return api.Contents{}, err
	}
	if !isPath(name) || isInVolume(table, fspath.Resolve(c.host(), table, name)) {
		// This takes a whole agent, which finds the folders of a pod or a claim. It also notices when a volume begins
		// to be unmounted, which a walk inside it would hold up.
		var contents api.Contents
		err := withOwnAgent(ctx, c, func(a *agent) (err error) {
			contents, err = a.du.Walk(ctx, name, du.Anywhere, progress)
			return err
		})
		return contents, err
	}
	// Any other folder needs nothing but the mount table, so its walk can start at once.
	walker := du.New(c.host(), account.Options{Host: c.host()}.FindDeleted)
	walker.Update(source.Facts{Mounts: table, Cluster: &kube.View{}}, &api.Report{}, nil)
	return walker.Walk(ctx, name, du.Anywhere, progress)
}

// isInVolume reports whether a path is on one of the kubelet's mounts, which all have one of these in their names.
func isInVolume(table *stats.Table, hostPath string) bool {
	mount, _ := table.Containing(hostPath)
	return strings.Contains(mount.Point, "/kubernetes.io") || strings.Contains(mount.Point, "/volume-subpaths/")
}
