package agent

import (
	"context"
	"errors"
	"path"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/plimsoll-io/plimsoll/agent/api"
	"github.com/plimsoll-io/plimsoll/agent/internal/source"
	"github.com/plimsoll-io/plimsoll/agent/internal/source/kube"
	"github.com/plimsoll-io/plimsoll/agent/internal/source/kubelet"
	"github.com/plimsoll-io/plimsoll/agent/internal/volumes"
	"github.com/plimsoll-io/plimsoll/internal/beat"
	"github.com/plimsoll-io/plimsoll/internal/fspath"
	"github.com/plimsoll-io/plimsoll/stats"
)

// whyTimeout is how long Why waits for the agent, and then for the cluster. An agent's report that is
// older than this is not used.
const whyTimeout = 4 * time.Second

// Why says why a PersistentVolume, a claim, a pod or any mount path will not arrive or let go. It needs neither
// a running agent nor a cluster, and uses each if it is there. It changes nothing.
func Why(ctx context.Context, c Config, name string) (api.Volume, error) {
	table, err := stats.ReadTable(c.host())
	if err != nil {
		return api.Volume{}, err
	}
	node := source.Facts{Now: time.Now(), Name: c.NodeName, Mounts: table, Kubelet: kubelet.Find(ctx, c.host(), c.KubeletRoot), Cluster: &kube.View{}}
	return inquire(ctx, volumes.NewInquirer(c.host()), c, node, name, func() ([]api.Volume, bool, error) { return knownVolumes(ctx, c, node) })
}

// volumeLister lists the node's volumes, and those that pods are waiting for. informed is false if neither an agent nor
// the API server could be asked, so that an empty list proves nothing.
type volumeLister func() (_ []api.Volume, informed bool, _ error)

// inquire finds what name refers to, and why that is stuck. It is shared by the command (Why) and the running agent
// (routes.go), which differ in how they list the volumes.
//
// A name that is plainly a path, such as "/mnt/x" or "./x", is tried first as a mount that is not the kubelet's, and
// then as a volume's mount point. A bare word, such as "data", is tried first as the name of a volume, a claim or a
// pod, and only then as a mount in the working directory.
func inquire(ctx context.Context, inquirer *volumes.Inquirer, c Config, node source.Facts, name string, list volumeLister) (api.Volume, error) {
	inquiry, err := inquirer.Begin(ctx, node)
	if err != nil {
		return api.Volume{}, err
	}
	defer inquiry.End()
	point := fspath.Resolve(c.host(), node.Mounts, absolute(name))

	meansPath := isPath(name)
	if meansPath {
		if v, ok := inquiry.Mount(ctx, point); ok {
			return v, ctx.Err()
		}
	}
	known, informed, err := list()
	if err != nil {
		return api.Volume{}, err
	}
	if meansPath {
		name = point
	}
	v, err := inquiry.Volume(ctx, name, point, known, informed)
	if err != nil && !meansPath {
		if v, ok := inquiry.Mount(ctx, point); ok {
			return v, ctx.Err()
		}
	}
	return v, errors.Join(err, ctx.Err())
}

// isPath reports whether a name that a person typed can only be meant as a path.
func isPath(name string) bool { return path.IsAbs(name) || strings.HasPrefix(name, ".") }

// absolute reads a relative path as one in the working directory.
func absolute(name string) string {
	// Unlike os.Getwd, this does not stat the working directory, which may be the hung one.
	if dir, err := syscall.Getwd(); err == nil && !path.IsAbs(name) {
		return dir + "/" + name
	}
	return name
}

// knownVolumes asks the agent, or else follows the volumes for a moment with the cluster's help. informed
// is false if neither is there.
func knownVolumes(ctx context.Context, c Config, node source.Facts) (_ []api.Volume, informed bool, _ error) {
	asking, stop := context.WithTimeout(ctx, whyTimeout)
	defer stop()
	if report, err := api.NewClient(c.RunDir).Report(asking); err == nil && knowsReleases(report) {
		return volumesAndPods(report), true, nil
	}
	client, err := kube.ConnectAgent(c.Kubeconfig)
	if errors.Is(err, kube.ErrNoCluster) {
		return nil, false, nil
	} else if err != nil {
		return nil, false, err
	}
	ctx, cancel := context.WithTimeout(ctx, whyTimeout)
	defer cancel()
	watcher := kube.NewWatcher(client, c.NodeName)
	tracker := volumes.New(volumes.Options{Host: c.host(), Log: c.Log, StuckAfter: c.Rules.StuckAfter, Client: client, Emit: func(kube.Event) {}})
	workers := newWorkers(ctx, c.Log)
	defer workers.stop()
	workers.start("API server", watcher.Run)
	workers.start("volumes", tracker.Run)
	for {
		node.Cluster = watcher.View()
		if list := tracker.Update(node); tracker.Settled() || ctx.Err() != nil {
			arrivals, _ := tracker.Arrivals()
			return slices.Concat(list, arrivals), node.Cluster.Current(), nil
		}
		time.Sleep(beat.Period)
	}
}

// volumesAndPods returns a report's volumes and arrivals, and an entry with no volume for each of its pods. A question about any pod
// in the report then finds a match, and is never told that the node has no such pod.
func volumesAndPods(report *api.Report) []api.Volume {
	list := slices.Concat(report.Volumes, report.Arrivals)
	for _, pod := range report.Pods {
		list = append(list, api.Volume{Pods: []string{pod.Namespace + "/" + pod.Name}, Phase: api.PhaseInUse})
	}
	return list
}

// knowsReleases reports whether an agent's report can tell which volumes are being released. It cannot
// if the agent has stopped, or if it has no cluster and has seen no release begin.
func knowsReleases(report *api.Report) bool {
	isFresh, hasCluster := time.Since(report.Time) < whyTimeout, !report.Lacks(api.SourceAPIServer)
	return isFresh && (hasCluster || slices.ContainsFunc(report.Volumes, api.Volume.Pending))
}
