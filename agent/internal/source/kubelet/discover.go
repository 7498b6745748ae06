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

// runtimeTimeout is short because the checks of the kubelet's health wait for the answer of the runtime, or of /configz.
const runtimeTimeout = 2 * time.Second

// discover reads the kubelet's settings and finds its folders, or assumes the usual ones.
func (w *Watcher) discover(ctx context.Context) State {
	s, root, problem := settings{}, defaultRoot, errors.New("no running kubelet was found")
	if w.process != nil {
		s, root, problem = w.process.settings()
	}
	// k3s hides its command line, where a flag may override any drop-in.
	assumed := problem != nil || w.process.isK3s()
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
	problem = errors.Join(problem, configzErr)
	state := State{Eviction: parseEviction(s), Unit: w.findUnit()}
	state.Eviction.Assumed = assumed
	if w.process != nil {
		f, _ := w.process.flags() // settings has reported any error.
		state.NodeName = f.last("hostname-override")
	}
	state.Root, state.PodLogs = w.resolve(cmp.Or(w.rootFlag, root)), w.resolve(cmp.Or(s.PodLogsDir, defaultPodLogs))
	state.RootMissing = w.rootFlag != "" && noFolder(w.host.Path(state.Root))
	if state.RootMissing {
		problem = errors.Join(fmt.Errorf("the kubelet's folder %s is missing, so no filesystem is nodefs; check --kubelet-root", w.rootFlag), problem)
	}

	// Only the socket that a running kubelet uses is ever asked.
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

// askConfigz returns the settings that the kubelet itself reports.
func (w *Watcher) askConfigz(ctx context.Context, root string) (settings, error) {
	ctx, cancel := context.WithTimeout(ctx, runtimeTimeout)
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

// noFolder is false for a folder that this process is merely not allowed to see.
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
	ctx, cancel := context.WithTimeout(ctx, runtimeTimeout)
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
