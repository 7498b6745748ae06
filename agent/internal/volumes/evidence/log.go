package evidence

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/plimsoll-io/plimsoll/agent/internal/source"
	"github.com/plimsoll-io/plimsoll/stats"
)

const (
	// The kubelet logs each error again within about two minutes, so the end of its log is enough.
	logBytes, logLines = 2 << 20, "3000"
	// journalTimeout bounds journalctl, which takes seconds on a node that is short of CPU.
	journalTimeout = 5 * time.Second
)

// kubeletLog is the end of the kubelet's log.
type kubeletLog struct {
	lines []string
	err   error
}

// readKubeletLog reads the file that the kubelet writes to, else the journal, else a customary file.
func (x *Examiner) readKubeletLog(ctx context.Context, node source.Facts) kubeletLog {
	stderr := x.kernel.Process(node.Kubelet.PID, "fd/2")
	local := func(p string) bool { return path.IsAbs(p) && node.Mounts.KindOnPath(p) == stats.Local }
	content, err := "", errors.New("it is in no file and no journal that can be read")
	if target, _ := os.Readlink(stderr); local(target) {
		content, err = tail(stderr)
	}
	if err != nil && node.Kubelet.PID != 0 {
		if journal := x.journal(ctx, strconv.Itoa(node.Kubelet.PID)); journal != "" {
			content, err = journal, nil
		}
	}
	for _, file := range []string{"/var/lib/rancher/rke2/agent/logs/kubelet.log", "/var/log/kubelet.log"} {
		if err != nil && local(file) {
			if other, otherErr := tail(x.host.Path(file)); otherErr == nil {
				content, err = other, nil
			}
		}
	}
	return kubeletLog{lines: entriesOf(content), err: err}
}

// entryStart matches the start of an entry: klog's `E0102 15:`, or the `time="` and `{"` of the other programs that k3s
// runs in the same process.
var entryStart = regexp.MustCompile(`^([IWEF]\d{4} \d\d:|time="|\{")`)

// entriesOf puts each entry of a log on one line. A failed mount is logged with the program's arguments and all of its output,
// whose last line is often the cause. Each entry is copied, so that an error that a volume keeps does not keep the whole log in memory.
func entriesOf(content string) (entries []string) {
	// An entry takes at most maxJoined further lines, so that a log in an unknown format does not become one entry. The
	// count starts as full because there is no entry yet to join a line to.
	const maxJoined = 20
	joined := maxJoined
	for line := range strings.SplitSeq(content, "\n") {
		switch {
		case line == "":
		case entryStart.MatchString(line):
			entries, joined = append(entries, strings.Clone(line)), 0
		case joined < maxJoined:
			entries[len(entries)-1] += "; " + line
			joined++
		default:
			entries = append(entries, strings.Clone(line))
		}
	}
	return entries
}

// tail returns the end of a regular file. Reading anything else, such as a pipe, could take data from its real reader.
func tail(name string) (string, error) {
	info, err := os.Stat(name)
	if err != nil {
		return "", err
	} else if !info.Mode().IsRegular() {
		return "", fmt.Errorf("%s is not a file", name)
	}
	file, err := os.Open(name)
	if err != nil {
		return "", err
	}
	defer file.Close()
	content, err := io.ReadAll(io.NewSectionReader(file, max(info.Size()-logBytes, 0), logBytes))
	return string(content), err
}

// journal runs the host's own journalctl, which is the one that can read the host's journal.
func (x *Examiner) journal(ctx context.Context, pid string) string {
	if _, err := os.Lstat(x.host.Path("/run/systemd/journal")); err != nil {
		return ""
	}
	ctx, cancel := context.WithTimeout(ctx, journalTimeout)
	defer cancel()
	for _, program := range []string{"/usr/bin/journalctl", "/bin/journalctl"} {
		cmd := exec.CommandContext(ctx, program, "--quiet", "--no-pager", "--boot", "--output=cat", "--lines="+logLines, "_PID="+pid)
		cmd.Dir, cmd.Env, cmd.WaitDelay = "/", []string{}, time.Second
		if root := x.host.Path("/"); root != "/" {
			cmd.SysProcAttr = &syscall.SysProcAttr{Chroot: root}
		}
		if out, err := cmd.Output(); err == nil {
			return string(out)
		}
	}
	return ""
}
