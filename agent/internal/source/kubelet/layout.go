package kubelet

import (
	"path"
	"slices"
	"strings"

	"github.com/plimsoll-io/plimsoll/internal/fspath"
)

// Layout is where the kubelet and the container runtime keep their files. Paths are the host's and
// free of symbolic links; one that was not found is empty.
type Layout struct {
	// Root is the kubelet's root, such as /var/lib/kubelet.
	Root string
	// RootMissing is true while the folder that --kubelet-root names does not exist.
	RootMissing bool
	// PodLogs is the folder of the pods' logs, such as /var/log/pods.
	PodLogs string
	// Images holds the runtime's images, and Containers its writable layers.
	Images, Containers string
	// RuntimeState is the folder of the runtime's socket, such as /run/containerd. No container starts while that is full.
	RuntimeState string
}

// Sampled lists the folders whose filesystems must always have a fresh sample.
func (l Layout) Sampled() []string {
	if l.RuntimeState == "" {
		return l.Folders()
	}
	return append(l.Folders(), l.RuntimeState)
}

// Folders lists the folders whose filesystems are the node's own. A missing root says nothing of where
// the kubelet keeps its files, so the kubelet's two folders are then left out.
func (l Layout) Folders() []string {
	if l.RootMissing {
		l.Root, l.PodLogs = "", ""
	}
	return slices.DeleteFunc([]string{l.Root, l.Images, l.Containers, l.PodLogs}, func(dir string) bool { return dir == "" })
}

// groupingFolders are the folders in which, by convention, each entry is a different program's or person's.
var groupingFolders = []string{"/home", "/mnt", "/mnt/disks", "/opt", "/srv", "/tmp", "/var", "/var/cache", "/var/lib", "/var/log", "/var/tmp"}

// IsGrouping reports whether a folder of the host's, such as /var/lib, holds things that have nothing to do with each
// other. Its size then says little, and its entries are named instead.
//
// Besides groupingFolders, that is true of the kubelet's root, of the parent of PodLogs, of the folder two levels above Images (/var/lib
// for /var/lib/containerd/io.containerd.snapshotter.v1.overlayfs), and of every folder above one of those three.
func (l Layout) IsGrouping(dir string) bool {
	return !path.IsAbs(dir) || dir == "/" || slices.Contains(groupingFolders, dir) ||
		fspath.Within(dir, l.Root) || fspath.Within(dir, path.Dir(l.PodLogs)) || fspath.Within(dir, path.Dir(path.Dir(l.Images)))
}

// GroupingFolders lists the folders of which IsGrouping is true, but for those that are so only as ancestors of the others.
func (l Layout) GroupingFolders() []string {
	return slices.DeleteFunc(append([]string{l.Root, path.Dir(l.PodLogs), path.Dir(path.Dir(l.Images))}, groupingFolders...),
		func(dir string) bool { return !path.IsAbs(dir) })
}

// LogFolder is what the name of a folder in Layout.PodLogs says of its pod.
type LogFolder struct{ Namespace, Name, UID string }

// ParseLogFolder reads "namespace_name_uid". None of the three can contain an underscore.
func ParseLogFolder(name string) (LogFolder, bool) {
	fields := strings.Split(name, "_")
	if len(fields) != 3 || slices.Contains(fields, "") {
		return LogFolder{}, false
	}
	return LogFolder{fields[0], fields[1], fields[2]}, true
}
