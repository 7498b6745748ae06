package kubelet

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path"
	"strings"
	"syscall"
	"time"

	"github.com/plimsoll-io/plimsoll/agent/internal/source/cri"
	"github.com/plimsoll-io/plimsoll/stats"
)

// askTimeout bounds a question to the runtime or to /configz. It is short because the Watcher asks on the goroutine
// that also checks the kubelet's health.
const askTimeout = 2 * time.Second

// discover reads the kubelet's settings and finds its folders, or assumes the usual ones. It never fails: whatever
// could not be found or read is told in State.Problem, and the Watcher calls it again until that is empty.
func (w *Watcher) discover(ctx context.Context) State {
	s, root, assumed, problem := w.findSettings(ctx)
	state := State{Eviction: parseEviction(s), Unit: w.findUnit()}
	state.Eviction.Assumed = assumed
	if w.process != nil {
		f, _ := w.process.flags() // findSettings has reported any error.
		state.NodeName = f.last("hostname-override")
	}
	state.Root, state.PodLogs = w.resolve(cmp.Or(w.rootFlag, root)), w.resolve(cmp.Or(s.PodLogsDir, defaultPodLogs))
	state.RootMissing = w.rootFlag != "" && noFolder(w.host.Path(state.Root))
	if state.RootMissing {
		problem = errors.Join(fmt.Errorf("the kubelet's folder %s is missing, so no filesystem is nodefs; check --kubelet-root", w.rootFlag), problem)
	}

	// With no kubelet running no runtime is asked, since one at the default socket may have nothing to do with
	// Kubernetes.
	if w.process != nil {
		socket := w.resolve(strings.TrimPrefix(cmp.Or(s.ContainerRuntimeEndpoint, defaultEndpoint), "unix://"))
		state.RuntimeState = path.Dir(socket)
		images, containers, err := w.askRuntime(ctx, socket)
		if err == nil {
			state.Images, state.Containers = w.resolve(images), w.resolve(containers)
		} else {
			problem = errors.Join(problem, fmt.Errorf("ask the runtime at %q for its folders: %w", socket, err))
		}
	}
	state.Runtime = w.runtime
	if state.Images == "" {
		state.Images = guessRuntime(w.host)
		state.Containers = state.Images
	}
	if problem != nil {
		state.Problem = strings.ReplaceAll(problem.Error(), "\n", "; ")
	}
	return state
}

// findSettings returns the kubelet's settings and root folder. The settings come from /configz if that is turned on
// and answers, else from the process's flags and files, else from the defaults. assumed is true if they may not be
// the ones that the kubelet applies.
func (w *Watcher) findSettings(ctx context.Context) (s settings, root string, assumed bool, problem error) {
	root, problem = defaultRoot, errors.New("no running kubelet was found")
	if w.process != nil {
		s, root, problem = w.process.settings()
	}
	// k3s hides its command line, where a flag may override any drop-in.
	assumed = problem != nil || w.process.isK3s()
	var configzErr error
	if w.Configz != nil && w.process != nil {
		var served settings
		served, configzErr = w.askConfigz(ctx, cmp.Or(w.rootFlag, root))
		if configzErr == nil {
			s, problem, assumed = served, nil, false
		}
	}
	if problem != nil {
		problem = fmt.Errorf("%w, so default settings are assumed", problem)
		if len(s.EvictionHard) == 0 {
			s.EvictionHard = defaultHard()
		}
	}
	return s, root, assumed, errors.Join(problem, configzErr)
}

// askConfigz returns the settings that the kubelet itself reports.
func (w *Watcher) askConfigz(ctx context.Context, root string) (settings, error) {
	ctx, cancel := context.WithTimeout(ctx, askTimeout)
	defer cancel()
	// A kubelet that signs its own certificate keeps it here.
	certificate, _ := w.process.files().read(path.Join(root, "pki/kubelet.crt"))
	var reply struct {
		Settings *settings `json:"kubeletconfig"`
	}
	body, err := w.Configz(ctx, certificate)
	if err == nil {
		err = json.Unmarshal(body, &reply)
	}
	if err != nil || reply.Settings == nil {
		return settings{}, fmt.Errorf("ask the kubelet for /configz: %w", cmp.Or(err, errors.New("the answer has no kubeletconfig")))
	}
	return *reply.Settings, nil
}

// noFolder reports whether a folder is known not to exist. It is false for one that this process may not see.
func noFolder(name string) bool {
	_, err := os.Stat(name + "/")
	return errors.Is(err, os.ErrNotExist) || errors.Is(err, syscall.ENOTDIR)
}

// askRuntime asks for the runtime's folders, on a new connection if its socket has moved.
func (w *Watcher) askRuntime(ctx context.Context, socket string) (images, containers string, err error) {
	if socket != w.runtimeSocket {
		client, err := cri.New(w.host, socket)
		if err != nil {
			return "", "", err
		}
		w.runtime.Close()
		w.runtime, w.runtimeSocket = client, socket
	}
	ctx, cancel := context.WithTimeout(ctx, askTimeout)
	defer cancel()
	return w.runtime.Folders(ctx)
}

// guessRuntime returns the first of the runtimes' usual folders that exists.
func guessRuntime(host stats.Host) string {
	const snapshotter = "/io.containerd.snapshotter.v1.overlayfs"
	for _, dir := range []string{
		"/var/lib/rancher/k3s/agent/containerd" + snapshotter,
		"/var/lib/rancher/rke2/agent/containerd" + snapshotter,
		"/var/lib/k0s/containerd" + snapshotter,
		"/var/snap/microk8s/common/var/lib/containerd" + snapshotter,
		"/var/lib/containerd" + snapshotter,
		"/var/lib/containers/storage",
		"/var/lib/containerd",
	} {
		if resolved, err := host.Resolve(dir); err == nil {
			return resolved
		}
	}
	return ""
}

// resolve follows the links in as much of a path as exists.
func (w *Watcher) resolve(name string) string {
	name = path.Join("/", name)
	if resolved, err := w.host.Resolve(name); err == nil {
		return resolved
	}
	if name == "/" {
		return name
	}
	return path.Join(w.resolve(path.Dir(name)), path.Base(name))
}
