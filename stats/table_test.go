package stats

import (
	"bytes"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/sys/unix"

	"github.com/plimsoll-io/plimsoll/internal/harness/testenv"
	"github.com/plimsoll-io/plimsoll/internal/linux"
)

func TestParseMountsKeepsOddLinesAndSkipsBrokenOnes(t *testing.T) {
	got := ParseMounts([]byte(strings.Join([]string{
		`20 1 8:1 / / rw shared:1 master:2 - ext4 /dev/sda1 rw`,
		"21 20 0:30 / /a\\040b\\012\\134\xff\r rw - tmpfs  rw,size=4k",
		`22 20 0:31 / /cut rw -`,
		`x 20 0:32 / /bad rw - tmpfs t rw`,
		`23 20 0:33 /sub//deleted /smb rw - cifs //host/a\040b rw,unc=\\host\a b`,
	}, "\n")))
	want := []Mount{
		{ID: 20, Parent: 1, Device: Device(unix.Mkdev(8, 1)), Root: "/", Point: "/", FSType: "ext4", Source: "/dev/sda1", Options: "rw", SuperOptions: "rw", Propagation: "shared:1 master:2"},
		{ID: 21, Parent: 20, Device: 30, Root: "/", Point: "/a b\n\\\xff\r", FSType: "tmpfs", Options: "rw", SuperOptions: "rw,size=4k"},
		{ID: 23, Parent: 20, Device: 33, Root: "/sub//deleted", Point: "/smb", FSType: "cifs", Source: "//host/a b", Options: "rw", SuperOptions: `rw,unc=\\host\a b`},
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

func FuzzParseMounts(f *testing.F) {
	f.Add("20 1 8:1 / / rw - ext4 /dev/sda1 rw\n21 20 0:3 / /a\\040 rw - nfs h:/ rw")
	f.Add("1 2 0:1 / /a rw - t s o\n2 1 0:1 / /a/../b// rw - t s o\n2 2 0:2 / / rw - t s o")
	f.Fuzz(func(t *testing.T, mountinfo string) {
		table := NewTable(ParseMounts([]byte(mountinfo)), time.Time{})
		keys := map[filesystemKey]bool{}
		for _, c := range choose(table, Focus{Fast: []string{"/a"}}, nil) {
			if keys[c.key] || !strings.HasPrefix(c.shown.Point, "/") {
				t.Fatalf("bad or repeated choice %+v", c)
			}
			keys[c.key] = true
		}
	})
}

// tableOf takes lines of "id parent minor root point fstype [super options]".
func tableOf(lines ...string) *Table {
	var mountinfo strings.Builder
	for _, line := range lines {
		f := append(strings.Fields(line), "rw")
		fmt.Fprintf(&mountinfo, "%s %s 0:%s %s %s rw - %s source %s\n", f[0], f[1], f[2], f[3], f[4], f[5], f[6])
	}
	return NewTable(ParseMounts([]byte(mountinfo.String())), time.Time{})
}

func TestTableFollowsLookups(t *testing.T) {
	table := tableOf("1 0 1 / / ext4", "2 1 2 / /a/b tmpfs", "3 1 3 / /a nfs4", "4 3 4 / /a/c tmpfs",
		"5 1 5 / /s tmpfs", "6 5 6 / /s/x tmpfs", "7 5 7 / /s xfs", "7 5 7 / /s xfs")
	for path, want := range map[string]int{"/": 1, "/ab": 1, "/a/b/f": 3, "/a/c/f": 4, "/s": 7, "/s/x": 7} {
		if m, _ := table.Containing(path); m.ID != want {
			t.Errorf("%s is in mount %d, want %d", path, m.ID, want)
		}
	}
	if len(table.Mounts) != 7 {
		t.Errorf("got %d mounts, want the repeated line once", len(table.Mounts))
	}
	if table.KindOnPath("/a/c") != Network || table.KindOnPath("/s") != Local {
		t.Error("a local mount beneath a network one must count as remote, and no other")
	}
}

func TestChoose(t *testing.T) {
	table := tableOf("1 0 1 / / overlay",
		"2 1 2 /sub /b ext4", "3 1 2 / /whole/disk ext4",
		"4 1 4 / /auto autofs", "5 1 5 / /going xfs", "6 5 6 / /going/inside tmpfs",
		"7 1 7 / /quota xfs rw,prjquota", "8 1 7 /p1 /p1 xfs rw,prjquota",
		"9 1 9 / /fuse fuse.s3fs", "10 9 10 / /fuse/t tmpfs", "11 1 10 / /a/long/way tmpfs", "12 1 12 / /c overlay",
		"13 1 13 / /efi autofs rw,timeout=120", "14 13 14 / /efi vfat", "15 1 15 / /kept autofs rw,timeout=0", "16 15 16 / /kept xfs")
	var got []string
	for _, c := range choose(table, Focus{Fast: []string{"/var/lib"}, Avoid: []string{"/going"}}, func(m Mount) bool { return m.FSType == "overlay" }) {
		got = append(got, fmt.Sprintf("%s via %s kind %d %v %s", c.shown.Point, c.probed.Point, c.kind, c.fast, c.noProbe))
	}
	want := []string{
		"/ via / kind 0 [/var/lib] ",
		"/efi via /efi kind 0 [] " + mayExpire,
		"/fuse via /fuse kind 2 [] ",
		"/fuse/t via /a/long/way kind 0 [] ",
		"/going via /going kind 0 [] " + beingUnmounted,
		"/going/inside via /going/inside kind 0 [] " + beingUnmounted,
		"/kept via /kept kind 0 [] ",
		"/p1 via /p1 kind 0 [] ",
		"/quota via /quota kind 0 [] ",
		"/whole/disk via /whole/disk kind 0 [] ",
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

func TestFoldersWithASizeOfTheirOwnAreListed(t *testing.T) {
	table := NewTable(ParseMounts([]byte(`1 0 8:1 / / rw - xfs /dev/sda1 rw,prjquota
2 1 8:1 /plain /plain rw - xfs /dev/sda1 rw,prjquota
3 1 8:1 /limited /limited rw - xfs /dev/sda1 rw,prjquota
4 1 0:50 / /a rw - nfs4 server:/export/a rw
5 1 0:50 / /a-again rw - nfs4 server:/export/a rw
6 1 0:50 / /b rw - nfs4 server:/export/b rw`)), time.Time{})
	s := NewSampler(SamplerOptions{})
	s.replaceTargets(choose(table, Focus{}, nil))
	for i, target := range s.targets {
		target.space = Space{Time: time.Now(), CapacityBytes: 1000, Inodes: int64(500 + i)}
		if target.shown.Point == "/limited" {
			target.space.CapacityBytes = 10
		}
	}
	var got []string
	for _, fs := range s.Filesystems(time.Now()) {
		got = append(got, fs.Mount.Point)
	}
	if diff := cmp.Diff([]string{"/", "/a", "/b", "/limited"}, got); diff != "" {
		t.Error(diff)
	}
}

func TestNodeFoldersWithNoSizeOfTheirOwnAreOneFilesystem(t *testing.T) {
	table := NewTable(ParseMounts([]byte(`1 0 8:1 / / rw - ext4 /dev/sda1 rw
2 1 8:16 / /data rw - xfs /dev/sdb rw,prjquota
3 1 8:16 /kubelet /kubelet rw - xfs /dev/sdb rw,prjquota
4 1 8:16 /images /images rw - xfs /dev/sdb rw,prjquota`)), time.Time{})
	s := NewSampler(SamplerOptions{})
	s.replaceTargets(choose(table, Focus{Fast: []string{"/kubelet", "/images"}}, nil))
	for _, target := range s.targets {
		target.space = Space{Time: time.Now(), CapacityBytes: 1000, UsedBytes: int64(len(target.fast))}
	}
	list := s.Filesystems(time.Now())
	if len(list) != 2 || list[1].Mount.Point != "/data" || len(list[1].Folders) != 2 || list[1].Space.UsedBytes != 1 {
		t.Errorf("got %+v", list)
	}
}

func TestSpaceCountsInFragments(t *testing.T) {
	got := spaceOf(time.Time{}, unix.Statfs_t{Bsize: 1 << 20, Frsize: 512, Blocks: 100, Bfree: 30, Bavail: 20, Files: 7, Ffree: math.MaxUint64})
	if want := (Space{CapacityBytes: 51200, AvailableBytes: 10240, UsedBytes: 35840}); got != want {
		t.Errorf("got %+v, want %+v", got, want)
	}
	if got := spaceOf(time.Time{}, unix.Statfs_t{Frsize: 4096, Blocks: math.MaxUint64}); got.CapacityBytes != math.MaxInt64 {
		t.Errorf("an endless filesystem has %d bytes", got.CapacityBytes)
	}
}

func TestResolveStaysBeneathTheHostRoot(t *testing.T) {
	host := Host{Root: t.TempDir()}
	if err := os.MkdirAll(host.Path("/data/kubelet"), 0o700); err != nil {
		t.Fatal(err)
	}
	for link, target := range map[string]string{"abs": "/data", "up": "../../../data/kubelet", "loop": "/loop"} {
		if err := os.Symlink(target, filepath.Join(host.Root, link)); err != nil {
			t.Fatal(err)
		}
	}
	for _, path := range []string{"/abs/kubelet", "/up", "/up/../kubelet/"} {
		if got, err := host.Resolve(path); got != "/data/kubelet" {
			t.Errorf("Resolve(%q) = %q, %v", path, got, err)
		}
	}
	if got, err := (Host{Root: "/proc/self/root"}).Resolve("/proc"); got != "/proc" {
		t.Errorf("through a process's root: %q, %v", got, err)
	}
	if _, err := host.Resolve("/loop"); err == nil {
		t.Error("a loop of links resolved")
	}
}

func TestRateForgetsABurst(t *testing.T) {
	var r Series
	start := time.Now()
	feed := func(from, to int, value func(int) int64) float64 {
		for i := from; i <= to; i++ {
			r.Observe(start.Add(time.Duration(i)*100*time.Millisecond), value(i))
		}
		perSecond, _ := r.Rate()
		return perSecond
	}
	feed(0, 1, func(i int) int64 { return int64(100 * i) })
	if _, known := r.Rate(); known {
		t.Error("two close samples gave a rate")
	}
	if got := feed(0, 50, func(i int) int64 { return int64(100 * i) }); got != 1000 {
		t.Errorf("during the burst: %v", got)
	}
	if got := feed(51, 80, func(int) int64 { return 5000 }); got != 0 {
		t.Errorf("after the burst: %v", got)
	}
}

func TestStatus(t *testing.T) {
	now := time.Now()
	ago := func(seconds int) time.Time { return now.Add(-time.Duration(seconds) * time.Second) }
	queue := func(counts ...int) (q fuseQueue) {
		for i, waiting := range counts {
			q.observe(ago(6*(len(counts)-1-i)), waiting)
		}
		return q
	}
	for name, c := range map[string]struct {
		target  target
		skipped string
		want    State
	}{
		"fresh":                {target{space: Space{Time: ago(4)}, started: ago(1)}, "", Fresh},
		"stale":                {target{space: Space{Time: ago(6)}}, "", Stale},
		"never sampled":        {target{started: ago(1)}, "", Unprobed},
		"hung":                 {target{space: Space{Time: ago(4)}, started: ago(4)}, "", Hung},
		"hung and interrupted": {target{hungSince: ago(9)}, beingUnmounted, Hung},
		"failed":               {target{err: unix.EIO}, "", Failed},
		"helper fails":         {target{helperErr: unix.ENOENT}, "", Failed},
		"helper fails, stale":  {target{helperErr: unix.ENOENT, space: Space{Time: ago(6)}}, "", Failed},
		"helper fails, fresh":  {target{helperErr: unix.ENOENT, space: Space{Time: ago(4)}}, "", Fresh},
		"queue only grows":     {target{queue: queue(1, 1, 3)}, "off", Hung},
		"queue moves":          {target{queue: queue(4, 3, 5)}, "off", Unprobed},
	} {
		if got := c.target.status(now, 5*time.Second, c.skipped, nil); got.State != c.want || got.Pending != (name == "never sampled") {
			t.Errorf("%s: got %+v, want %s", name, got, c.want)
		}
	}
}

// These are the ways of older kernels, so they are tested on a made-up /proc and /sys.
func TestExt4ReadOnlyAfterAnError(t *testing.T) {
	for name, c := range map[string]struct {
		errors, mountOptions string
		want                 FaultKind
	}{
		"after an error":             {"1\n", "rw", FaultReadOnly},
		"with no error":              {"0\n", "rw", ""},
		"remounted after old errors": {"1\n", "ro", ""},
	} {
		root := testenv.WriteTree(t, map[string]string{
			"proc/fs/ext4/sdz/options": "ro\n", "sys/fs/ext4/sdz/errors_count": c.errors, "sys/dev/block/other": "",
			"proc/1/mountinfo": "1 0 0:9 / /v " + c.mountOptions + " - ext4 /dev/sdz ro\n",
		})
		if err := os.Symlink("../../block/sdz", root+"/sys/dev/block/0:9"); err != nil {
			t.Fatal(err)
		}
		finder := faultFinder{host: Host{Root: root}, kernel: linux.Kernel{Root: root}, ext4Errors: map[string]ext4Errors{}}
		if got := finder.find(Mount{Device: 9, Point: "/v", FSType: "ext4"}, true); got.kind != c.want {
			t.Errorf("%s: got %+v, want %q", name, got, c.want)
		}
	}
}

func FuzzResolve(f *testing.F) {
	f.Add("/../../etc", "link/../..")
	f.Add("link", "/link")
	f.Add("dir", "\x00")
	f.Add("../dir/.", "/dir/../link/")
	f.Fuzz(func(t *testing.T, target, name string) {
		host := Host{Root: t.TempDir()}
		if os.Mkdir(host.Path("dir"), 0o700) != nil || os.Symlink(target, host.Path("link")) != nil {
			return
		}
		if resolved, err := host.Resolve(name); err == nil && resolved != "/" && resolved != "/dir" {
			t.Errorf("it leads to %q, which is not on the host", resolved)
		}
	})
}

func TestOnlyAnAutomountThatIsMountedMayBeTouched(t *testing.T) {
	table := NewTable(ParseMounts([]byte(`1 0 8:1 / / rw - ext4 /dev/sda1 rw
2 1 0:40 / /auto rw - autofs map rw,indirect
3 2 8:2 / /auto/mounted rw - ext4 /dev/sda2 rw
`)), time.Time{})
	for path, want := range map[string]Kind{"/auto/idle/file": Network, "/auto/mounted/file": Local} {
		if got := table.KindOnPath(path); got != want {
			t.Errorf("%s is of the kind %d, want %d", path, got, want)
		}
	}
}

func TestAKeptMountDoesNotKeepItsTable(t *testing.T) {
	const tables, lines = 100, 1000
	mountinfo := bytes.Repeat([]byte("2 1 7:0 / /"+strings.Repeat("x", 1000)+" rw - ext4 /dev/loop0 rw\n"), lines)
	before := testenv.LiveHeap()
	var kept []Mount
	for range tables {
		kept = append(kept, ParseMounts(mountinfo)[0])
	}
	if grown := testenv.LiveHeap() - before; grown > tables*len(mountinfo)/10 {
		t.Errorf("%d mounts take %d bytes", tables, grown)
	}
	runtime.KeepAlive(kept)
}
