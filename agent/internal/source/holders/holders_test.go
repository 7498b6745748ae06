package holders

import (
	"bufio"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/plimsoll-io/plimsoll/internal/harness/testenv"
	"github.com/plimsoll-io/plimsoll/stats"
)

const wayEnv = "PLIMSOLL_TEST_HOLD"

// onOwnThread holds something from a thread that shares nothing of the kind with the others.
func onOwnThread(unshare int, hold func(string) error) func(string) error {
	return func(dir string) error {
		done := make(chan error)
		go func() {
			runtime.LockOSThread()
			err := unix.Unshare(unshare)
			if err == nil {
				err = hold(dir)
			}
			done <- err
			select {}
		}()
		return <-done
	}
}

func openFile(dir string) error {
	_, err := unix.Open(dir+"/file", unix.O_RDWR|unix.O_CREAT, 0o600)
	return err
}

var listener net.Listener

var ways = map[string]struct {
	how  string
	hold func(dir string) error
}{
	"file":   {OpenFile, openFile},
	"folder": {WorkingDirectory, os.Chdir},
	"chroot": {RootDirectory, unix.Chroot},
	"path descriptor": {OpenFile, func(dir string) error {
		_, err := unix.Open(dir, unix.O_PATH, 0)
		return err
	}},
	"deleted file": {OpenFile, func(dir string) error {
		if err := openFile(dir); err != nil {
			return err
		}
		return os.Remove(dir + "/file")
	}},
	"mapping": {MappedFile, func(dir string) error {
		fd, err := unix.Open(dir+"/file", unix.O_RDWR|unix.O_CREAT, 0o600)
		if err == nil {
			_, err = unix.Mmap(fd, 0, 4096, unix.PROT_READ, unix.MAP_SHARED)
			_ = unix.Close(fd)
		}
		return err
	}},
	"socket by a relative name": {BoundSocket, func(dir string) (err error) {
		if err = os.Chdir(dir); err == nil {
			listener, err = net.Listen("unix", "socket")
		}
		_ = os.Chdir("/")
		return err
	}},
	"socket in another network": {BoundSocket, onOwnThread(unix.CLONE_NEWNET|unix.CLONE_FS, func(dir string) (err error) {
		listener, err = net.Listen("unix", dir+"/socket")
		return err
	})},
	"one thread's folder":    {WorkingDirectory, onOwnThread(unix.CLONE_FS, unix.Chdir)},
	"one thread's file":      {OpenFile, onOwnThread(unix.CLONE_FILES, openFile)},
	"one thread's namespace": {WorkingDirectory, onOwnThread(unix.CLONE_NEWNS, unix.Chdir)},
}

func init() {
	// This keeps the main thread to the main goroutine, so that onOwnThread gets another.
	if os.Getenv(wayEnv) != "" {
		runtime.LockOSThread()
	}
}

func TestMain(m *testing.M) {
	if way, ok := ways[os.Getenv(wayEnv)]; ok {
		fmt.Println(way.hold(os.Args[1]))
		_, _ = os.Stdin.Read(make([]byte, 1))
		runtime.KeepAlive(listener)
		return
	}
	m.Run()
}

// start runs a program until the test ends, and waits for its first line.
func start(t *testing.T, cmd *exec.Cmd, want string) int {
	t.Helper()
	in, _ := cmd.StdinPipe()
	out, _ := cmd.StdoutPipe()
	cmd.Stderr = os.Stderr
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = in.Close(); _ = cmd.Process.Kill(); _ = cmd.Wait() })
	if line, err := bufio.NewReader(out).ReadString('\n'); strings.TrimSpace(line) != want {
		t.Fatalf("%s said %q (%v); want %q", cmd, line, err, want)
	}
	return cmd.Process.Pid
}

func shell(t *testing.T, script string, args ...string) int {
	t.Helper()
	return start(t, exec.Command("sh", append([]string{"-ec", script + "; echo ready; read line", "sh"}, args...)...), "ready")
}

func holdBy(t *testing.T, way, dir string) int {
	t.Helper()
	cmd := exec.Command("/proc/self/exe", dir)
	cmd.Env = []string{wayEnv + "=" + way}
	return start(t, cmd, "<nil>")
}

func tmpfs(t *testing.T, dir string) stats.Device {
	t.Helper()
	testenv.Mount(t, "test", dir, "tmpfs", 0, "")
	return deviceAt(t, dir)
}

func deviceAt(t *testing.T, dir string) stats.Device {
	t.Helper()
	table, err := stats.ReadTable(stats.Host{})
	if err != nil {
		t.Fatal(err)
	}
	m, _ := table.Containing(dir)
	return m.Device
}

func scanFor(t *testing.T, device stats.Device) *Result {
	t.Helper()
	result, err := new(Scanner).Scan(t.Context(), Query{
		Wants: func(m Mount) bool { return m.Device == device }, Devices: map[stats.Device]bool{device: true},
	})
	if err != nil {
		t.Fatal(err)
	}
	return result
}

func wantHold(t *testing.T, r *Result, pid int, how string) {
	t.Helper()
	if len(r.Holds) != 1 || r.Holds[0].PID != pid || r.Holds[0].How != how {
		t.Errorf("the holds are %+v; want only PID %d: %s", r.Holds, pid, how)
	}
}

func TestFindsEveryWayToHoldAMount(t *testing.T) {
	if !testenv.InMountNamespace(t) {
		return
	}
	for name, way := range ways {
		t.Run(name, func(t *testing.T) {
			parent, err := os.MkdirTemp("", "")
			if err != nil {
				t.Fatal(err)
			}
			t.Cleanup(func() { _ = os.Remove(parent) })
			// The unmount has to reach the copy in another namespace to be held up by it.
			tmpfs(t, parent)
			testenv.Run(t, "mount", "--make-shared", parent)
			dir := parent + "/volume"
			device := tmpfs(t, dir)
			pid := holdBy(t, name, dir)
			if err := unix.Unmount(dir, 0); !errors.Is(err, unix.EBUSY) {
				t.Fatalf("the unmount gave %v, so this is no way to hold a mount", err)
			}
			wantHold(t, scanFor(t, device), pid, way.how)
		})
	}
}

func TestFindsARunningProgram(t *testing.T) {
	if !testenv.InMountNamespace(t) {
		return
	}
	dir := t.TempDir()
	device := tmpfs(t, dir)
	testenv.Run(t, "cp", "/bin/sh", dir)
	pid := start(t, exec.Command(dir+"/sh", "-c", "echo ready; read line"), "ready")
	if holds := scanFor(t, device).Holds; !slices.ContainsFunc(holds, func(h Hold) bool { return h.PID == pid && h.How == Program }) {
		t.Errorf("the holds are %+v", holds)
	}
}

func TestGoesByIdentityAndNotByPath(t *testing.T) {
	if !testenv.InMountNamespace(t) {
		return
	}
	dir, elsewhere := t.TempDir(), t.TempDir()
	device := tmpfs(t, dir)
	inNamespace := func(script string) int {
		return start(t, exec.Command("unshare", "--mount", "sh", "-ec", script+"; echo ready; read line", "sh", dir, elsewhere), "ready")
	}
	inNamespace(`mount -t tmpfs other "$1"; cd "$1"`)
	pid := inNamespace(`mount --bind "$1" "$2"; umount "$1"; cd "$2"`)
	wantHold(t, scanFor(t, device), pid, WorkingDirectory)
}

func TestFindsTheUserOfALazilyUnmountedFilesystem(t *testing.T) {
	if !testenv.InMountNamespace(t) {
		return
	}
	dir := t.TempDir()
	device := tmpfs(t, dir)
	pid := shell(t, `exec 3>"$1/file"`, dir)
	testenv.Run(t, "umount", "--lazy", dir)
	wantHold(t, scanFor(t, device), pid, OpenFile)
}

func TestFindsAnOpenBlockDevice(t *testing.T) {
	if !testenv.InMountNamespace(t) {
		return
	}
	disk := testenv.NewDisk(t, testenv.DiskOptions{Size: 16 << 20})
	pid := shell(t, `exec 3<"$1"`, disk.Device)
	if holds := scanFor(t, deviceAt(t, disk.Dir)).Holds; !slices.ContainsFunc(holds, func(h Hold) bool { return h.PID == pid && h.How == OpenDevice }) {
		t.Errorf("the holds are %+v", holds)
	}
}

func TestFindsANamespaceThatHasNoProcess(t *testing.T) {
	if !testenv.InMountNamespace(t) {
		return
	}
	dir := t.TempDir()
	device := tmpfs(t, dir)
	member := exec.Command("unshare", "--mount", "sh", "-c", "echo ready; read line")
	opener := shell(t, `exec 3<"/proc/$1/ns/mnt"`, fmt.Sprint(start(t, member, "ready")))
	_ = member.Process.Kill()
	_, _ = member.Process.Wait()
	own, _ := os.Readlink("/proc/self/ns/mnt")

	spaces := scanFor(t, device).Namespaces
	i := slices.IndexFunc(spaces, func(ns *Namespace) bool { return slices.Equal(ns.Openers, []int{opener}) })
	if i < 0 || len(spaces[i].Members) > 0 || !slices.ContainsFunc(spaces[i].Mounts, func(m Mount) bool { return m.Device == device }) {
		t.Errorf("no namespace with the mount is kept by PID %d alone", opener)
	}
	if now, _ := os.Readlink("/proc/self/ns/mnt"); now != own {
		t.Errorf("the scan left this process in %s; it was in %s", now, own)
	}
}

func TestAsksNothingOfAHungFilesystem(t *testing.T) {
	if !testenv.InMountNamespace(t) {
		return
	}
	fuse := testenv.NewFUSE(t, "")
	sitter := shell(t, `cd "$1"`, fuse.Dir)
	fuse.Hang()
	caller := exec.Command("stat", filepath.Join(fuse.Dir, "file"))
	caller.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	if err := caller.Start(); err != nil {
		t.Fatal(err)
	}
	defer func() { fuse.Release(); _ = caller.Wait() }()
	testenv.Eventually(t, "the call to hang", func() error {
		if fuse.Held() == 0 {
			return os.ErrNotExist
		}
		return nil
	})
	before := fuse.Requests()
	var found []string
	holds := scanFor(t, deviceAt(t, fuse.Dir)).Holds
	for _, h := range holds {
		found = append(found, fmt.Sprint(h.PID, h.How))
	}
	if want := []string{fmt.Sprint(sitter, WorkingDirectory), fmt.Sprint(caller.Process.Pid, BlockedCall)}; !slices.Equal(slices.Sorted(slices.Values(found)), slices.Sorted(slices.Values(want))) {
		t.Errorf("found %q; want %q", found, want)
	}
	if after := fuse.Requests(); after != before {
		t.Errorf("the scan sent the daemon %d requests", after-before)
	}
	if !slices.ContainsFunc(holds, Hold.StillWaits) {
		t.Error("the blocked call is taken to have woken")
	}
	fuse.Release()
	_ = caller.Wait()
	if slices.ContainsFunc(holds, Hold.StillWaits) {
		t.Error("a call that has returned is taken to wait")
	}
}

func TestScanningNeverMakesAnUnmountFail(t *testing.T) {
	if !testenv.InMountNamespace(t) {
		return
	}
	dir, done := t.TempDir(), make(chan struct{})
	go func() {
		defer close(done)
		for range 5 {
			if result, err := new(Scanner).Scan(t.Context(), Query{Wants: func(Mount) bool { return true }}); err != nil || len(result.Holds) == 0 {
				t.Errorf("the scan looked at nothing: %v", err)
			}
		}
	}()
	for cycles := 0; ; cycles++ {
		if err := unix.Mount("test", dir, "tmpfs", 0, ""); err != nil {
			t.Fatal(err)
		}
		if err := unix.Unmount(dir, 0); err != nil {
			t.Fatalf("unmount %d: %v", cycles, err)
		}
		select {
		case <-done:
			return
		default:
		}
	}
}

func TestFindsANamespaceThatABindMountKeeps(t *testing.T) {
	if !testenv.InMountNamespace(t) {
		return
	}
	dir, anchors := t.TempDir(), t.TempDir()
	device := tmpfs(t, dir)
	tmpfs(t, anchors)
	// The kernel binds a namespace only in an older one, and its numbers rise for certain only on one CPU.
	bound := anchors + "/kept"
	keeper := shell(t, `exec taskset -c 0 unshare --mount sh -ec 'touch "$1"; unshare --mount="$1" true; echo ready; read line' sh "$1"`, bound)
	if !slices.ContainsFunc(scanFor(t, device).Namespaces, func(ns *Namespace) bool {
		return ns.BoundAt == bound && len(ns.Members) == 0 && slices.ContainsFunc(ns.Mounts, func(m Mount) bool { return m.Device == device })
	}) {
		t.Errorf("no namespace with the mount is kept by %s in the namespace of PID %d", bound, keeper)
	}
}

func TestFindsADeviceWhoseDevHasGone(t *testing.T) {
	if !testenv.InMountNamespace(t) {
		return
	}
	disk, dev := testenv.NewDisk(t, testenv.DiskOptions{}), t.TempDir()
	tmpfs(t, dev)
	holder := shell(t, `cp -a "$1" "$2/disk"; exec 3<"$2/disk"; umount --lazy "$2"`, disk.Device, dev)
	wantHold(t, scanFor(t, deviceAt(t, disk.Dir)), holder, OpenDevice)
}

func TestAScanThatRunsOutOfTimeSaysHowMuchItLeft(t *testing.T) {
	for range 50 {
		shell(t, "true")
	}
	scanner, query := &Scanner{limit: time.Nanosecond}, Query{Wants: func(Mount) bool { return false }}
	result, err := scanner.Scan(t.Context(), query)
	if err != nil || result.Unread == 0 || result.Stalled > 0 {
		t.Fatalf("got %+v, %v", result, err)
	}
	scanner.limit = time.Hour
	if result, err := scanner.Scan(t.Context(), query); err != nil || result.Unread > 0 {
		t.Errorf("with time enough: %+v, %v", result, err)
	}
}
