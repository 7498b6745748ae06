package kubelet

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/prometheus/procfs"

	"github.com/plimsoll-io/plimsoll/internal/linux"
	"github.com/plimsoll-io/plimsoll/internal/linux/procfd"
	"github.com/plimsoll-io/plimsoll/stats"
)

const (
	// PodResourcesSocket lies in the kubelet's root. Whoever listens there is the kubelet, whatever
	// its distribution has named it.
	PodResourcesSocket = "pod-resources/kubelet.sock"
	// greetingTimeout is how long the kubelet's socket may take to say something.
	greetingTimeout = 500 * time.Millisecond
	k3sDropIns      = "/var/lib/rancher/k3s/agent/etc/kubelet.conf.d"
	k3sEndpoint     = "unix:///run/k3s/containerd/containerd.sock"
)

// process is one run of the kubelet.
type process struct {
	procfs.Proc
	// start tells this process from a later one with the same PID.
	start uint64
	name  string
	// view is the filesystem as the process sees it.
	view stats.Host
}

// findByName looks for the kubelet among all processes. MicroK8s calls it "kubelite". It returns nil if there is none.
func findByName(host stats.Host, cgroups *Cgroups) *process {
	buf := make([]byte, 4096)
	pids, _ := procfd.Processes(cgroups.Kernel, buf)
	for _, pid := range pids {
		if name := string(procfd.Process(cgroups.Kernel, pid).Head("comm", buf)); name == "kubelet\n" || name == "kubelite\n" {
			if found := openProcess(cgroups.Kernel, pid); found != nil && found.isNodesKubelet(host, cgroups) {
				return found
			}
		}
	}
	return nil
}

// openProcess returns nil unless a process with that PID is running.
func openProcess(kernel linux.Kernel, pid int) *process {
	proc, err := procfs.NewFS(kernel.Proc(""))
	if err != nil {
		return nil
	}
	p, err := proc.Proc(pid)
	if err != nil {
		return nil
	}
	stat, err := p.Stat()
	if err != nil || stat.State == "Z" {
		return nil
	}
	return &process{Proc: p, start: stat.Starttime, name: stat.Comm, view: stats.Host{Root: kernel.Process(pid, "root")}}
}

// isNodesKubelet reports whether a process that calls itself the kubelet is this node's.
func (p process) isNodesKubelet(host stats.Host, cgroups *Cgroups) bool {
	status, err := p.NewStatus()
	pod, _ := cgroups.PodOf(p.PID)
	// Anyone can take the name, so the process must be root's and outside every pod.
	if err != nil || status.UIDs[0] != 0 || pod != "" {
		return false
	}
	// A node nested in this one, as with kind, has a kubelet of its own. That has a second PID in its own namespace,
	// or a root folder that the host does not have.
	if len(status.NSpids) > 1 {
		return false
	}
	f, _ := p.flags()
	_, err = host.Resolve(p.root(f))
	return !errors.Is(err, os.ErrNotExist)
}

func (p process) files() files {
	cwd, _ := p.Cwd()
	return files{view: p.view, cwd: cwd}
}

func (p process) root(f flags) string {
	if root := f.last("root-dir"); root != "" {
		return p.files().absolute(root)
	}
	return defaultRoot
}

func (p process) isK3s() bool { return strings.HasPrefix(p.name, "k3s") }

// settings returns the kubelet's settings and its root. Beside an error it returns what it could read.
func (p process) settings() (s settings, root string, err error) {
	f, err := p.flags()
	if err == nil {
		s, err = readSettings(p.files(), f)
	}
	if err != nil && p.isK3s() {
		// Before 1.32 k3s has no drop-ins, and these are its built-in settings.
		s = settings{EvictionHard: map[string]string{"nodefs.available": "5%", "imagefs.available": "5%"}, ContainerRuntimeEndpoint: k3sEndpoint}
	}
	return s, p.root(f), err
}

// flags returns the kubelet's flags, also where it is built into a larger program.
func (p process) flags() (flags, error) {
	args, err := p.CmdLine()
	if err != nil {
		return nil, fmt.Errorf("read the kubelet's command line: %w", err)
	}
	f := parseFlags(args)
	hasKubeletFlags := f["config"] != nil || f["config-dir"] != nil || f["eviction-hard"] != nil
	switch name := f.last("kubelet-args-file"); {
	case name != "": // MicroK8s
		content, err := p.files().read(name)
		if err != nil {
			return nil, fmt.Errorf("read the kubelet's flags from %q: %w", name, err)
		}
		environment, err := p.Environ()
		if err != nil {
			return nil, fmt.Errorf("read the kubelet's environment: %w", err)
		}
		return parseFlagsFile(string(content), environment), nil
	case p.isK3s(): // It hides its command line, but its drop-ins are in a known place.
		return flags{"config-dir": {k3sDropIns}}, nil
	case p.name != "kubelet" && !hasKubeletFlags:
		return nil, fmt.Errorf("the kubelet runs inside %q, whose settings cannot be read", p.name)
	}
	return f, nil
}
