package kubelet

import (
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/plimsoll-io/plimsoll/internal/linux"
)

// CgroupMount is where the host has its cgroups.
const CgroupMount = "/sys/fs/cgroup"

// podCgroup matches a pod's cgroup under both of the kubelet's drivers, and captures the UID:
//
//	cgroupfs  /kubepods/burstable/pod0c5e7a52-8b1d-4f6e-9a3c-2d4b6f8e0a1c
//	systemd   /kubepods.slice/kubepods-pod0c5e7a52_8b1d_4f6e_9a3c_2d4b6f8e0a1c.slice
//
// A static pod's UID is a hash of 32 hex digits.
var podCgroup = regexp.MustCompile(`[/-]pod([0-9a-f]{8}(?:[-_][0-9a-f]{4}){3}[-_][0-9a-f]{12}|[0-9a-f]{32})\b`)

// Cgroups tells from a process's cgroups which pod or systemd unit it belongs to. Its zero value is
// ready, and any goroutine may use it.
type Cgroups struct {
	Kernel linux.Kernel

	once sync.Once
	// node is the cgroups of PID 1. Where the node itself runs in a pod of another cluster, every process's cgroups
	// name that pod too, so Owner passes over it.
	node string
}

// PodOf returns the UID of a process's pod, or "" for a process of the host. It reports false if the
// process is gone.
func (c *Cgroups) PodOf(pid int) (string, bool) {
	cgroups := c.read(pid)
	uid, _ := c.Owner(cgroups)
	return uid, cgroups != ""
}

// Owner returns the pod or else the systemd unit that a cgroup's path, or the text of a
// /proc/PID/cgroup, names. The pod is the outermost one within the node, because a pod that may make
// cgroups of its own can name them after any other pod.
func (c *Cgroups) Owner(cgroups string) (podUID, unit string) {
	c.once.Do(func() { c.node = c.read(1) })
	for _, match := range podCgroup.FindAllStringSubmatch(cgroups, -1) {
		if !strings.Contains(c.node, match[0]) {
			return strings.ReplaceAll(match[1], "_", "-"), ""
		}
	}
	for line := range strings.Lines(cgroups) {
		for _, name := range slices.Backward(strings.Split(strings.TrimSpace(line), "/")) {
			if strings.HasSuffix(name, ".service") || strings.HasSuffix(name, ".scope") {
				return "", name
			}
		}
	}
	return "", ""
}

// Walk visits each pod's outermost cgroups beneath root, and every cgroup of a unit, parents first. A pod has one, unless the
// kubelet and the runtime use different cgroup drivers. Cgroups come and go during the walk, so it passes over errors.
func (c *Cgroups) Walk(root string, visit func(folder, podUID, unit string)) {
	_ = fs.WalkDir(os.DirFS(root), ".", func(path string, entry fs.DirEntry, _ error) error {
		if entry == nil || !entry.IsDir() {
			return nil
		}
		podUID, unit := c.Owner("/" + path)
		if podUID != "" || unit != "" {
			visit(filepath.Join(root, path), podUID, unit)
		}
		if podUID != "" {
			return fs.SkipDir
		}
		return nil
	})
}

// read returns "" for a process that is gone.
func (c *Cgroups) read(pid int) string {
	cgroups, _ := os.ReadFile(c.Kernel.Process(pid, "cgroup"))
	return string(cgroups)
}
