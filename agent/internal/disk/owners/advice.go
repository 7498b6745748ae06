package owners

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/plimsoll-io/plimsoll/agent/api"
	"github.com/plimsoll-io/plimsoll/agent/internal/disk/unused"
	"github.com/plimsoll-io/plimsoll/internal/fspath"
	"github.com/plimsoll-io/plimsoll/internal/text"
)

// This file decides whether the ledger may print a command that deletes a folder. It is the only place that does so.
//
// A suspect is an owner (a line of the ledger) that nothing is known to refer to, such as the folder of a pod that no
// longer exists. That alone does not earn it a command. The API server and the runtime must both be answering, no
// hostPath or PersistentVolume may overlap its folders, and package unused must have found no user of them in the
// kernel. This package does no I/O, so it asks for that last check through owner.toCheck, and a later Map finds the
// answer in Node.Evidence. The printed command checks once more before it deletes.

// removal is a way to delete an owner's folders.
type removal struct {
	folders []unused.Folder
	// kind is what the owner is once the evidence is there.
	kind          api.OwnerKind
	command, risk string
}

// markSuspect marks an owner as a suspect, and gives it the removal's command if nothing speaks against that. Otherwise
// it adds the first objection to the owner's Detail: what uses the folders, or what is not known.
func (m *mapper) markSuspect(o *owner, r removal) {
	if len(r.folders) == 0 {
		return
	}
	o.isSuspect = true
	objection := cmp.Or(m.Unanswered, m.volumeOverlapping(r.folders))
	// A folder that seems to be nobody's may be a PersistentVolume that no pod uses just now, so the cluster's volumes
	// have to be listed. A dead container's folders are known to be the runtime's, and need no such list.
	needsVolumes := r.kind == api.OwnerOrphans
	if objection == "" {
		o.toCheck = Check{r.folders, needsVolumes}
	}
	var lastChange time.Time
	for _, folder := range r.folders {
		verdict, checked := m.Evidence.Verdicts[folder]
		if !checked {
			verdict.Unknown = "it has not been checked yet"
		} else if needsVolumes && m.Evidence.VolumesErr != nil {
			verdict.Unknown = cmp.Or(verdict.Unknown, text.Line(m.Evidence.VolumesErr.Error()))
		}
		if pod := m.podName(verdict.PodUID); pod != "" && !slices.Contains(o.Pods, pod) {
			o.Pods = append(o.Pods, pod)
		}
		objection = cmp.Or(objection, verdict.Objection())
		if verdict.LastChange.After(lastChange) {
			lastChange = verdict.LastChange
		}
	}
	if objection != "" {
		o.Detail += "; " + objection
		return
	}
	o.Kind, o.Risk = r.kind, r.risk
	o.Command = recheckCommand(m.Program, r.folders, lastChange) + " && " + r.command
}

// recheckCommand returns a command that fails if the folders are in use, or have changed since lastChange. The flag
// takes whole seconds, so the time is rounded up: a change at 12:00:00.4 gives --last-change=...12:00:01Z.
func recheckCommand(program string, folders []unused.Folder, lastChange time.Time) string {
	words := []string{program, "unused", "--last-change=" + lastChange.Truncate(time.Second).Add(time.Second).UTC().Format(time.RFC3339)}
	if folders[0].Hidden {
		words = append(words, "--hidden")
	}
	for _, folder := range folders {
		words = append(words, folder.Path)
	}
	return text.Shell(words...)
}

// deletion is the removal of plain folders that belong to nobody.
func deletion(risk string, dirs ...string) removal {
	return removal{visibleFolders(dirs), api.OwnerOrphans, text.Shell(append([]string{"rm", "-rf", "--one-file-system"}, dirs...)...), risk}
}

func visibleFolders(dirs []string) (folders []unused.Folder) {
	for _, dir := range dirs {
		folders = append(folders, unused.Folder{Path: dir})
	}
	return folders
}

func listCommand(dirs ...string) string {
	return text.Shell(slices.Concat([]string{"find"}, dirs, []string{"-xdev", "-ls"})...)
}

// volume is a folder that a pod's spec or a PersistentVolume names.
type volume struct {
	// user says whose it is, as in "a hostPath of pod shop/db".
	user string
	// places has the folder that its path leads to now, and any that it led to before a mount hid them.
	places []fspath.Place
	// isWide marks a folder such as /var/log or /var/lib/kubelet. Log shippers and other node agents mount those whole,
	// so such a volume is no sign that one particular folder inside it is needed.
	isWide bool
}

// volumeOverlapping says which pod's volume or which claim is in one of some folders or around it, if any is.
func (m *mapper) volumeOverlapping(folders []unused.Folder) string {
	if m.volumes == nil {
		m.volumes = m.listVolumes()
	}
	for _, folder := range folders {
		mount, _ := m.Mounts.Containing(folder.Path)
		if folder.Hidden {
			mount, _ = fspath.Under(m.Mounts, folder.Path)
		}
		suspect := fspath.Place{Device: mount.Device, Path: fspath.Through(mount, folder.Path)}
		for _, v := range m.volumes {
			overlaps := func(p fspath.Place) bool { return suspect.Holds(p) || p.Holds(suspect) && !v.isWide }
			if slices.ContainsFunc(v.places, overlaps) {
				return "it overlaps " + text.Clean(v.user)
			}
		}
	}
	return ""
}

// listVolumes returns the hostPaths of all pods on the node, finished ones too, and the PersistentVolumes that are folders.
func (m *mapper) listVolumes() (volumes []volume) {
	managed := append(m.managedFolders(), m.Inventory.Layers)
	add := func(user, written string) {
		dir := m.resolve(written)
		isWide := m.Layout.IsGrouping(dir) || slices.ContainsFunc(managed, func(own string) bool { return fspath.Within(dir, own) })
		volumes = append(volumes, volume{user, fspath.Places(m.Mounts, dir), isWide})
	}
	for _, pod := range m.Cluster.Pods {
		for _, v := range pod.Spec.Volumes {
			if v.HostPath != nil {
				add(fmt.Sprintf("a hostPath of pod %s/%s", pod.Namespace, pod.Name), v.HostPath.Path)
			}
		}
	}
	for _, known := range []map[string]LocalVolume{m.Claims, m.Evidence.Volumes} {
		for name, v := range known {
			add("the PersistentVolume "+name, v.Path)
		}
	}
	slices.SortFunc(volumes, func(a, b volume) int { return cmp.Compare(a.user, b.user) })
	return volumes
}

// heldOpen describes a deleted file that a process of the host still has open. It gets no Command, since the only way
// to free the space is to end a process that is using it. A pid of 0 stands for the files that were too many to name.
func heldOpen(name, program string, pid int) api.Owner {
	if pid == 0 {
		return api.Owner{Kind: api.OwnerDeletedOpen, Name: "many files", Detail: "too many are held open to name them all"}
	}
	return api.Owner{
		Kind: api.OwnerDeletedOpen, Name: cmp.Or(name, "a file with no name"),
		Detail:      fmt.Sprintf("held open by %s (PID %d); the space comes back when that closes it or is restarted", text.Clean(program), pid),
		ListCommand: "ls -l /proc/" + strconv.Itoa(pid) + "/fd",
	}
}
