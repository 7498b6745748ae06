package kubelet

import (
	"crypto/sha256"
	"fmt"
	"path"
	"strings"

	"github.com/plimsoll-io/plimsoll/stats"
)

const (
	inTreePrefix = "kubernetes.io/"
	csiPlugin    = inTreePrefix + "csi"

	// LocalPlugin is the driver of a local PersistentVolume.
	LocalPlugin = inTreePrefix + "local-volume"
)

// IsCSI reports whether driver names a CSI driver and not an in-tree plugin.
func IsCSI(driver string) bool { return driver != "" && !strings.HasPrefix(driver, inTreePrefix) }

// StagingPath returns where the kubelet stages a CSI volume that has a filesystem.
func StagingPath(kubeletRoot, driver, handle string) string {
	return path.Join(csiDir(kubeletRoot), driver, digest(handle), "globalmount")
}

// PodVolumeDir returns a volume's folder in a pod's. driver is a CSI driver or an in-tree plugin.
func PodVolumeDir(kubeletRoot, podUID, driver, name string) string {
	if IsCSI(driver) {
		driver = csiPlugin
	}
	return path.Join(kubeletRoot, "pods", podUID, "volumes", strings.ReplaceAll(driver, "/", "~"), name)
}

// SubPath is what the path of a subPath mount says of it.
type SubPath struct{ PodUID, Volume string }

// ParseSubPath reports whether point is where the kubelet mounts a subPath:
// pods/UID/volume-subpaths/VOLUME/CONTAINER/INDEX.
func ParseSubPath(kubeletRoot, point string) (SubPath, bool) {
	parts := below(path.Join(kubeletRoot, "pods"), point)
	if len(parts) != 5 || parts[1] != "volume-subpaths" {
		return SubPath{}, false
	}
	return SubPath{PodUID: parts[0], Volume: parts[2]}, true
}

func csiDir(kubeletRoot string) string { return path.Join(kubeletRoot, "plugins", csiPlugin) }

func digest(s string) string { return fmt.Sprintf("%x", sha256.Sum256([]byte(s))) }

// below returns the names that lead from dir down to p, or none if p is not within dir.
func below(dir, p string) []string {
	rest, ok := stats.Beneath(dir, p)
	if !ok || rest == "/" {
		return nil
	}
	return strings.Split(rest[1:], "/")
}

// unescape undoes the kubelet's way of putting a name with slashes into a folder's name.
func unescape(name string) string { return strings.ReplaceAll(name, "~", "/") }
