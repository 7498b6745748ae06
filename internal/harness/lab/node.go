package lab

import (
	"cmp"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/plimsoll-io/plimsoll/internal/harness/testenv"
)

// node is one Kubernetes node, as test/lab/node.sh starts it.
type node struct {
	// index is 0 for the first node, and counts up as nodes are added.
	index int
	// pid is the process id of the node's init, in this process's PID namespace.
	pid string
	// hasImage is true once the agent's image is in the node's containerd.
	hasImage bool

	driverMu sync.Mutex
	// driver names the CSI driver that the node's tests share. It is empty until one is started.
	driver string
}

func script() string { return Repo("test", "lab", "node.sh") }

// Kubeconfig is the path of the administrator's credentials, for programs on a node.
func Kubeconfig() string { return (&node{}).dir("admin.conf") }

func labDir() string { return cmp.Or(os.Getenv("LAB"), "/var/tmp/plimsoll-lab") }

func (n *node) suffix() string {
	if n.index == 0 {
		return ""
	}
	return "-" + strconv.Itoa(n.index)
}

func (n *node) name() string {
	if testenv.Virtual() {
		return "lab-vm"
	}
	return "lab-node" + n.suffix()
}

func (n *node) daemonSet() string { return "plimsoll" + n.suffix() }

// dir returns a path in the node's working folder, which both this process and the node can reach.
func (n *node) dir(elem ...string) string {
	return filepath.Join(append([]string{labDir(), "lab-node" + n.suffix()}, elem...)...)
}

func (n *node) script(args ...string) *exec.Cmd {
	cmd := exec.Command(script(), args...)
	cmd.Env = append(os.Environ(), "N="+strconv.Itoa(n.index))
	return cmd
}

// run runs a subcommand of node.sh for this node.
func (n *node) run(args ...string) error {
	cmd := n.script(args...)
	if testenv.Virtual() {
		cmd = systemdCommand(args[0], args[1], args[2:])
	}
	if out, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %q: %w\n%s", n.name(), args, err, out)
	}
	return nil
}

func (n *node) up(t testing.TB, o Options) {
	t.Helper()
	up := n.script("up")
	up.Env = append(up.Env, "DISK="+o.Disk, "IMAGE_DISK="+o.ImageDisk, "SNAPSHOT_DISK="+o.SnapshotDisk, "FSTYPE="+o.FSType, "MKFS="+o.Mkfs, "KUBELET_EXTRA="+o.Kubelet)
	out, err := up.CombinedOutput()
	if err != nil {
		t.Fatalf("start %s: %v\n%s", n.name(), err, out)
	}
	t.Log(strings.TrimSpace(string(out)))
	pid, err := n.script("pid").Output()
	if err != nil {
		t.Fatalf("find %s: %v", n.name(), err)
	}
	n.pid = strings.TrimSpace(string(pid))
}

// Path returns where this process finds a path of the node. An absolute symbolic link on the way
// leads out of the node.
func (l *Lab) Path(nodePath ...string) string {
	return filepath.Join(append([]string{"/proc", l.node.pid, "root"}, nodePath...)...)
}

// LogFile is the path of a service's log. The service "audit" has the API server's audit log.
func (l *Lab) LogFile(service string) string { return l.node.dir("logs", service+".log") }

// PowerOff ends all that runs on a node from AddNode, and leaves its objects in the cluster.
func (l *Lab) PowerOff() {
	l.t.Helper()
	l.must(l.node.run("down"))
}

// Service is a long-lived program on the node.
type Service struct {
	l    *Lab
	name string
}

// Service returns a service by name: kubelet, containerd, and on the first node apiserver, controller-manager,
// scheduler and etcd.
func (l *Lab) Service(name string) Service { return Service{l, name} }

// Start starts the service unless it runs. Only a service that has never run needs a command.
func (s Service) Start(command ...string) { s.control("start", command...) }

// Stop ends the service with SIGTERM. Like Kill and Freeze, it is undone when the test ends.
func (s Service) Stop() { s.interrupt("stop", "start") }

// Kill ends the service with SIGKILL.
func (s Service) Kill() { s.interrupt("kill", "start") }

// Freeze stops the service with SIGSTOP.
func (s Service) Freeze() { s.interrupt("freeze", "thaw") }

// Thaw undoes Freeze.
func (s Service) Thaw() { s.control("thaw") }

// Restart stops the service and starts it again.
func (s Service) Restart() {
	s.control("stop")
	s.Start()
}

// interrupt runs one subcommand of node.sh on the service now, and another when the test ends.
func (s Service) interrupt(verb, undo string) {
	s.l.t.Cleanup(func() { _ = s.l.node.run(undo, s.name) })
	s.control(verb)
}

func (s Service) control(verb string, args ...string) {
	s.l.t.Helper()
	s.l.must(s.l.node.run(append([]string{verb, s.name}, args...)...))
}
