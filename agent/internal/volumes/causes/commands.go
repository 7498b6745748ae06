package causes

import (
	"slices"
	"strconv"
	"strings"

	"github.com/plimsoll-io/plimsoll/internal/text"
)

// andThen joins commands so that each runs only if the one before it worked.
func andThen(commands ...string) string {
	return strings.Join(slices.DeleteFunc(commands, func(c string) bool { return c == "" }), " && ")
}

// unmount returns a command that clears each of points. The command does not let umount resolve a path, which would
// hang on a dead mount.
func unmount(points []string, flags ...string) string {
	return forEachMount(points, func(point string) string {
		return text.Shell(slices.Concat([]string{"umount", "--no-canonicalize"}, flags, []string{point})...)
	})
}

// forceUnmount returns a command that clears the mounts of a file server that is gone.
//
// A forced unmount (-f) fails the requests that wait at that moment, but a system call may answer that with another
// request, as the lookup of a name does. Once the mount is detached (-l), nothing can fail that one, and its caller waits for
// good. So the command forces several times, and detaches only a mount that is still busy then. It leaves out
// umount.nfs, which would first try to tell the server.
func forceUnmount(points []string) string {
	return forEachMount(points, func(point string) string {
		return "for force in -f -f -f -f -f -fl; do sleep 0.2; umount --no-canonicalize --internal-only $force " + text.ShellWord(point) + " && break; done"
	})
}

// forEachMount joins the commands that each remove one mount. A point is listed once for each mount on it.
func forEachMount(points []string, unmountOne func(point string) string) string {
	var commands []string
	for i, point := range points {
		switch {
		case slices.Contains(points[:i], point):
			// The loop that was made for the first mention of this point clears it.
		case slices.Contains(points[i+1:], point):
			// Several mounts are stacked here. The kubelet removes one at each try, so a fixed count would soon be wrong.
			commands = append(commands, "while "+unmountOne(point)+"; do :; done")
		default:
			commands = append(commands, unmountOne(point))
		}
	}
	return andThen(commands...)
}

// deletePods returns a command that deletes the pods of some processes.
func deletePods(processes []Process) string {
	var commands []string
	for _, p := range processes {
		namespace, name, _ := strings.Cut(p.Pod, "/")
		if command := text.Shell("kubectl", "delete", "pod/"+name, "-n", namespace); !slices.Contains(commands, command) {
			commands = append(commands, command)
		}
	}
	return andThen(commands...)
}

// kill returns a command that ends processes, with SIGKILL only where SIGTERM would not work. It leaves out init.
//
// The command first checks the name of one process. If it is pasted on the wrong node, or long after, the PIDs are
// those of other programs, and it then kills nothing.
func kill(processes []Process) string {
	var guard string
	var gentle, hard []string
	for _, p := range processes {
		pid := strconv.Itoa(p.PID)
		if p.PID == 1 || slices.Contains(gentle, pid) || slices.Contains(hard, pid) {
			continue
		}
		if guard == "" {
			guard = text.Shell("grep", "-qxFe", p.Command, "/proc/"+pid+"/comm")
		}
		if p.IgnoresTerm {
			hard = append(hard, pid)
		} else {
			gentle = append(gentle, pid)
		}
	}
	term, sigkill := "kill "+strings.Join(gentle, " "), "kill -KILL "+strings.Join(hard, " ")
	switch {
	case guard == "":
		return ""
	case len(hard) == 0:
		return andThen(guard, term)
	case len(gentle) == 0:
		return andThen(guard, sigkill)
	}
	return andThen(guard, "{ "+term+"; "+sigkill+"; }")
}
