//go:build e2e

package advice

import (
	"bufio"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/plimsoll-io/plimsoll/internal/harness/fakeapi"
	"github.com/plimsoll-io/plimsoll/internal/harness/testenv"
)

// wholeDisk is where a node shows all of its disk, which is how the test reads what a mount hides.
const wholeDisk = "/run/disk"

// node is a set of namespaces, all of whose processes and mounts go when the test ends.
type node struct {
	t       *testing.T
	pid     string
	cluster fakeapi.Cluster
	sites   []*site
}

// boot is the node's first process. $1 is the image of its disk, and $2 the type.
const boot = `
mount -t tmpfs tmpfs /run
truncate -s 400M "$1" && "mkfs.$2" -q "$1"
mkdir ` + wholeDisk + ` && mount -o loop "$1" ` + wholeDisk + `
for dir in /var/lib/kubelet /var/lib/containerd /var/log; do
	mkdir -p $dir ` + wholeDisk + `$dir && mount --bind ` + wholeDisk + `$dir $dir
done
mkdir -p /var/lib/kubelet/pods /var/log/pods /var/log/journal /run/systemd/journald.conf.d

printf '[Journal]\nStorage=persistent\nReadKMsg=no\nAudit=\nSystemMaxUse=100M\nSystemMaxFileSize=2M\n' >/run/systemd/journald.conf.d/lab.conf
mkdir /run/etc /run/etc.work && mount -t overlay overlay -o lowerdir=/etc,upperdir=/run/etc,workdir=/run/etc.work /etc
tr -d - </proc/sys/kernel/random/uuid >/etc/machine-id
/lib/systemd/systemd-journald >/run/journald.log 2>&1 &

cat >/run/containerd.toml <<-TOML
	version = 2
	[plugins."io.containerd.internal.v1.opt"]
	path = "/run/containerd-opt"
	[plugins."io.containerd.grpc.v1.cri".cni]
	conf_dir = "/run/cni"
TOML
containerd --config /run/containerd.toml >/run/containerd.log 2>&1 &
cp /bin/sleep /run/kubelet
/run/kubelet infinity &
until [ -S /run/containerd/containerd.sock ] && [ -S /run/systemd/journal/stdout ]; do sleep 0.2; done
ctr snapshots prepare first # containerd makes its index of snapshots only now.
echo ready
while :; do sleep 3600 & wait $! || true; done`

func startNode(t *testing.T, fstype string) *node {
	for _, name := range []string{"containerd", "ctr", "journalctl"} {
		testenv.NeedProgram(t, name)
	}
	first := exec.Command("sh", "-ec", "mount --make-rprivate /; mount -t proc proc /proc\n"+boot, "sh", filepath.Join(t.TempDir(), "disk.img"), fstype)
	first.Env, first.Stderr = environment, t.Output()
	first.SysProcAttr = &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWNS | syscall.CLONE_NEWPID, Pdeathsig: syscall.SIGKILL}
	out, err := first.StdoutPipe()
	testenv.Must(t, err)
	testenv.Must(t, first.Start())
	t.Cleanup(func() {
		_ = first.Process.Kill()
		_ = first.Wait()
	})
	_, err = bufio.NewReader(out).ReadString('\n')
	testenv.Must(t, err)
	return &node{t: t, pid: fmt.Sprint(first.Process.Pid)}
}

var environment = []string{"PATH=/usr/sbin:/usr/bin:/sbin:/bin", "CONTAINERD_NAMESPACE=tools"}

// path returns where this process finds a path of the node.
func (n *node) path(nodePath string) string { return filepath.Join("/proc", n.pid, "root", nodePath) }

// try runs a script in a root shell on the node.
func (n *node) try(script string, args ...string) (string, error) {
	cmd := exec.Command("nsenter", append([]string{"-t", n.pid, "-m", "-p", "--", "bash", "-ec", script, "bash"}, args...)...)
	cmd.Env = environment
	out, err := cmd.CombinedOutput()
	return strings.TrimSpace(string(out)), err
}

// sh is try for a script that must succeed.
func (n *node) sh(script string, args ...string) string {
	n.t.Helper()
	out, err := n.try(script, args...)
	if err != nil {
		n.t.Fatalf("%s %q: %v\n%s", script, args, err, out)
	}
	return out
}

// writeJournal leaves two archived files and the one in use. ageJournal later makes the first a week old.
func (n *node) writeJournal() {
	n.sh(`journalctl --flush
		log() { echo "$1" | systemd-cat --identifier=app; until journalctl --directory=/var/log/journal --quiet | grep -q "$1"; do sleep 0.2; done; }
		log "last week"; journalctl --rotate; ls /var/log/journal/*/*@* >/run/old-journal
		log "a minute ago"; journalctl --rotate
		log "just now"`)
}

// ageJournal waits for journald to close the file, which it does some time after a rotation and with a last write.
func (n *node) ageJournal() {
	n.sh(`old=$(cat /run/old-journal)
		while readlink /proc/[0-9]*/fd/* | grep -qF "$old"; do journalctl --sync; sleep 0.2; done
		touch -d "7 days ago" "$old"`)
}

func (n *node) startAgent() {
	server := fakeapi.Start(n.t, n.cluster)
	n.sh(`"$1" agent --listen=127.0.0.1:0 --node-name=n1 --kubeconfig="$2" >/run/agent.log 2>&1 &`, *program, server.Kubeconfig)
	n.t.Cleanup(func() {
		if log, err := os.ReadFile(n.path("/run/agent.log")); n.t.Failed() {
			n.t.Logf("the agent's log:\n%s%v", log, err)
		}
		// The server waits for its clients when it is closed.
		_, _ = n.try(`kill -KILL -1`)
	})
}
