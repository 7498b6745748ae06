package lab

import (
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/plimsoll-io/plimsoll/internal/harness/testenv"
)

// Result is how a program ended. Code is -1 if it could not start or was killed.
type Result struct {
	Stdout, Stderr string
	Code           int
}

func (r Result) String() string { return fmt.Sprintf("exit %d\n%s%s", r.Code, r.Stdout, r.Stderr) }

// enter is the command prefix that runs a program in the node's namespaces.
func (l *Lab) enter() []string {
	return []string{"nsenter", "-t", l.node.pid, "-m", "-n", "-p", "-i", "-u", "--"}
}

// Command prepares a program to run on the node, in /, with kubectl, helm and ctr set up. It inherits
// none of this process's environment, and so none of the machine's credentials or proxies.
func (l *Lab) Command(argv ...string) *exec.Cmd {
	argv = append(l.enter(), argv...)
	cmd := exec.Command(argv[0], argv[1:]...)
	cmd.Env = []string{
		"PATH=" + testenv.LabBin() + ":/usr/sbin:/usr/bin:/sbin:/bin:/usr/local/bin",
		"HOME=" + l.node.dir(), "KUBECONFIG=" + Kubeconfig(), "CONTAINERD_NAMESPACE=k8s.io",
	}
	cmd.WaitDelay = time.Second
	return cmd
}

// Try runs a program on the node and returns how it ended. A failure does not end the test.
func (l *Lab) Try(argv ...string) Result { return capture(l.Command(argv...)) }

// Run runs a program on the node that must succeed, and returns its trimmed standard output.
func (l *Lab) Run(argv ...string) string {
	l.t.Helper()
	r := l.Try(argv...)
	if r.Code != 0 {
		l.t.Fatalf("%q: %s", argv, r)
	}
	return strings.TrimSpace(r.Stdout)
}

// Sh is Run for a shell script, which finds args in $1, $2 and so on.
func (l *Lab) Sh(script string, args ...string) string {
	l.t.Helper()
	return l.Run(append([]string{"sh", "-ec", script, "sh"}, args...)...)
}

// Kubectl runs kubectl, by default in the test's namespace.
func (l *Lab) Kubectl(args ...string) string {
	l.t.Helper()
	return l.Run(append([]string{"kubectl", "--namespace", l.Namespace}, args...)...)
}

// Apply applies manifests. An object that names no namespace goes to "default".
func (l *Lab) Apply(manifests string) {
	l.t.Helper()
	l.cluster.applying.Lock()
	defer l.cluster.applying.Unlock()
	cmd := l.Command("kubectl", "apply", "--server-side", "--force-conflicts", "-f", "-")
	// The kubectl of 1.30 takes YAML that begins with a brace for JSON.
	cmd.Stdin = strings.NewReader("---\n" + manifests)
	if r := capture(cmd); r.Code != 0 {
		l.t.Fatalf("kubectl apply: %s", r)
	}
}

// Plimsoll runs the plimsoll command on the node, as an operator who has logged in would.
func (l *Lab) Plimsoll(args ...string) Result { return l.Try(append([]string{Binary()}, args...)...) }

// Reader is a user who has the shipped roles plimsoll-reader, and no other right.
const Reader = "reader"

// Plugin runs kubectl plimsoll as Reader, as an operator at a desk would. A further --as takes the place of that.
func (l *Lab) Plugin(args ...string) Result {
	l.t.Helper()
	l.cluster.bindReader.Do(func() {
		// On the virtual node an earlier test process may have made them.
		l.Sh(`for binding in "clusterrolebinding $1 --clusterrole" "rolebinding $1 --namespace $2 --role"; do
			kubectl create $binding plimsoll-reader --user "$1" --dry-run=client -o yaml | kubectl apply -f -
		done`, Reader, AgentNamespace)
	})
	// The flag follows the command's name, or for a completion the name of the command that is being completed.
	at := 1
	if args[0] == "__complete" {
		at = 2
	}
	args = slices.Insert(slices.Clone(args), at, "--as="+Reader)
	return l.Try(append([]string{"sh", "-c", `PATH=$0:$PATH exec kubectl plimsoll "$@"`, Repo("bin")}, args...)...)
}

// ImportImage loads an image's tar file into the node's containerd.
func (l *Lab) ImportImage(tarFile string) {
	l.t.Helper()
	l.Run("ctr", "images", "import", tarFile)
}

// TempDir makes a folder that only this node sees.
func (l *Lab) TempDir() string {
	l.t.Helper()
	dir := "/run/" + unique("test")
	l.must(os.Mkdir(l.Path(dir), 0o755))
	return dir
}

// MakeFiles makes some folders of a thousand empty files each, in a folder of the node's.
func (l *Lab) MakeFiles(dir string, thousands int) {
	l.t.Helper()
	l.Sh(`cd "$1"; for i in $(seq "$2"); do mkdir $i; (cd $i; seq 1000 | xargs touch); done`, dir, strconv.Itoa(thousands))
}

// FUSE mounts a filesystem that the test can make hang. It goes on dir, or on a new folder if dir is empty.
func (l *Lab) FUSE(dir string) *testenv.FUSE {
	l.t.Helper()
	if dir == "" {
		dir = l.TempDir()
	}
	l.Run("mkdir", "-p", dir)
	l.t.Cleanup(func() { l.Try("umount", "--lazy", "--no-canonicalize", dir) })
	return testenv.NewFUSEVia(l.t, l.enter(), dir)
}

// Process is a program that runs in the background on the node.
type Process struct {
	// PID is its process id in the node's PID namespace.
	PID int
	// Kill ends it and its children, and waits for that. It is called when the test ends.
	Kill func()
}

// Background starts a shell script on the node. To have PID name the program that matters, end the
// script with exec. The script may not have got far by the time that this returns.
func (l *Lab) Background(script string, args ...string) Process {
	l.t.Helper()
	cmd := l.Command(append([]string{"setsid", "sh", "-ec", "echo $$; exec >&2\n" + script, "sh"}, args...)...)
	cmd.Stderr = l.t.Output()
	stdout, err := cmd.StdoutPipe()
	l.must(err)
	l.must(cmd.Start())
	var pid int
	_, err = fmt.Fscanln(stdout, &pid)
	l.must(err)

	exited := make(chan error, 1)
	go func() { exited <- cmd.Wait() }()
	p := Process{PID: pid, Kill: sync.OnceFunc(func() {
		l.Try("kill", "-KILL", "--", strconv.Itoa(-pid))
		select {
		case <-exited:
		case <-time.After(requestTimeout):
			// The program is blocked on a hung or frozen mount, and will die once that answers.
			// Killing nsenter, its parent, ends the wait for it.
			_ = cmd.Process.Kill()
			<-exited
		}
	})}
	l.t.Cleanup(p.Kill)
	return p
}

// SitIn starts a process named "sleep" whose working folder is dir, and waits until it is there.
func (l *Lab) SitIn(dir string) Process {
	l.t.Helper()
	p := l.Background(`cd "$1"; exec sleep infinity`, dir)
	l.Eventually("a process in "+dir, func() error {
		comm, err := os.ReadFile(l.Path("proc", strconv.Itoa(p.PID), "comm"))
		if err == nil && string(comm) != "sleep\n" {
			err = fmt.Errorf("it is still %q", comm)
		}
		return err
	})
	return p
}

// Ended is how and when a program ended.
type Ended struct {
	Result
	Time time.Time
}

// Launch starts a program on the node that ends by itself. The function that it returns waits for that.
func (l *Lab) Launch(argv ...string) (wait func() Ended) {
	done := make(chan Ended, 1)
	go func() { done <- Ended{l.Try(argv...), time.Now()} }()
	return func() Ended { return <-done }
}

// Observer is `plimsoll observer`, run on the node with the administrator's kubeconfig.
type Observer struct {
	Process
	lab *Lab
	url string
}

// StartObserver starts an observer with env added to its environment, and waits until it is ready.
func (l *Lab) StartObserver(env []string, args ...string) Observer {
	l.t.Helper()
	// The kernel gives outgoing connections ports from 32768 up, so none of them can take one of these.
	const firstPort = 20000
	address := fmt.Sprintf("127.0.0.1:%d", firstPort+serial.Add(1))
	argv := slices.Concat([]string{"AWS_EC2_METADATA_DISABLED=true"}, env, []string{Binary(), "observer", "--listen", address}, args)
	o := Observer{Process: l.Background(`exec env "$@"`, argv...), lab: l, url: "http://" + address}
	l.Eventually("the observer to be ready", func() error {
		_, err := Get(l.HTTP(), o.url+"/readyz")
		return err
	})
	return o
}

// Scrape reads the observer's metrics.
func (o Observer) Scrape() Metrics {
	o.lab.t.Helper()
	return o.lab.ScrapeURL(o.url + "/metrics")
}
