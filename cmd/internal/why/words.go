package why

import (
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/plimsoll-io/plimsoll/agent/api"
	"github.com/plimsoll-io/plimsoll/internal/text"
)

// This file reads the words that Kubernetes, a runtime or a program has for a failure. They are always quoted too, so words that
// nothing here matches still reach the asker.

// filesystemErrors matches the kernel's errors that only a filesystem gives.
var filesystemErrors = regexp.MustCompile(`(?i)no space left|disk quota exceeded|read-only file ?system|stale (nfs )?file handle|input/output error|` +
	`transport endpoint is not connected|structure needs cleaning|lost\+found`)

// realmOf says whether an error of the kubelet's or the runtime's, about a container or a sandbox, is one of storage.
func realmOf(words string) Realm {
	if filesystemErrors.MatchString(words) || api.IsMountError(words) {
		return Storage
	}
	return NotStorage
}

// remedies has the error messages whose remedy is the same for every driver. The first match wins. $1 and $2 are the
// pattern's groups.
var remedies = []struct {
	pattern *regexp.Regexp
	remedy  string
}{
	{regexp.MustCompile(`hostPath type check failed: (\S+) is not a (\w+)`), "Make the $2 $1 on the node, or give the hostPath a type that ends in OrCreate."},
	{regexp.MustCompile(`(secret|configmap) "([^"]+)" not found`), "Create the $1 $2 in the pod's namespace, or mend its name in the pod. The kubelet tries again by itself."},
	{regexp.MustCompile(`references non-existent \w+ key`), "Add that key, or take it out of the volume's items. The kubelet tries again by itself."},
	{regexp.MustCompile(`driver name (\S+) not found in the list of registered CSI drivers|CSINode \S+ does not contain driver (\S+)`),
		"Run the node plugin of $1$2 on this node. Check its DaemonSet's tolerations, and that it knows the kubelet's folder."},
	{regexp.MustCompile(`path "([^"]+)" does not exist`), "Make $1 on the node, or mount its disk there."},
	{regexp.MustCompile(`failed to (create|prepare) subPath`), "Check that no part of the subPath is a file or a link in the volume, and that the volume can be written and has room."},
	{regexp.MustCompile(`error mounting .*not a directory`), "Mount a file on a file, and a folder on a folder. A subPath or a hostPath that names nothing becomes a folder."},
	{regexp.MustCompile(`(?i)error mounting .*read-only file system`), "Its mount point cannot be made inside another mount that is read-only. Move it, or make the mount point beforehand."},
	{regexp.MustCompile(`exceed max volume count`), "Add a node, or move away a pod that has such a volume."},
	{regexp.MustCompile(`not have enough free storage`), "Add capacity to the driver's pool, or ask for a smaller claim."},
	{regexp.MustCompile(`disk-pressure`), "Free space on those nodes. kubectl plimsoll nodes names what fills them."},
	{regexp.MustCompile(`(?i)no space left|disk quota exceeded`), "Free some space on that disk, or make it larger."},
	{regexp.MustCompile(`lost\+found`), "The root of a new volume is not empty. Have the program use a folder inside it, as a subPath does."},
}

// withRemedy returns a problem of storage with what can be read from its error message: which of the pod's mounts it is
// about, and the remedy if the message is a known one. Any other problem is returned as it is.
func withRemedy(p Problem, pod *corev1.Pod) Problem {
	words := strings.Join(append(slices.Clone(p.Evidence), p.Quote.Words), "\n")
	if p.Realm != Storage {
		return p
	}
	if mount := mountNamedIn(p.Quote.Words, pod); mount != "" {
		p.Evidence = append(slices.Clip(p.Evidence), mount)
	}
	for _, known := range remedies {
		if match := known.pattern.FindStringSubmatchIndex(words); match != nil {
			p.Remedy = []Act{do(string(known.pattern.ExpandString(nil, known.remedy, words, match)), "")}
			break
		}
	}
	if len(p.Remedy) == 0 {
		p.Remedy = []Act{do("Mend what these words name. Kubernetes tries again by itself.", "")}
	}
	return p
}

// mountNamedIn returns a sentence on the mount that an error message is about, or "" if it names none. A mount's path
// is the best sign. Failing that, the message may have a volume's name in quotes. That volume can be mounted several
// times, and a mount with a subPath is then preferred.
func mountNamedIn(words string, pod *corev1.Pod) string {
	byName := ""
	for _, c := range slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers) {
		var byPath []string
		for _, m := range c.VolumeMounts {
			mount := "the volume " + m.Name + " at " + m.MountPath
			if subPath := m.SubPath + m.SubPathExpr; subPath != "" {
				mount += ", with the subPath " + subPath
			}
			if hasPath(words, m.MountPath) {
				byPath = append(byPath, mount)
			} else if strings.Contains(words, `"`+m.Name+`"`) && (byName == "" || m.SubPath != "") {
				byName = "The container " + c.Name + " mounts " + mount + "."
			}
		}
		if len(byPath) > 0 {
			return "The container " + c.Name + " mounts " + strings.Join(byPath, ", and ") + "."
		}
	}
	return byName
}

// hasPath reports whether a message has a path, or one beneath it. The path must stand alone, so /data matches
// "/data/x" and "/data:", but neither "/database" nor "/var/data".
func hasPath(words, path string) bool {
	return regexp.MustCompile(`(^|[\s"'(=:‘])` + regexp.QuoteMeta(strings.TrimSuffix(text.Line(path), "/")) + `($|[\s"')/:,’])`).MatchString(words)
}
