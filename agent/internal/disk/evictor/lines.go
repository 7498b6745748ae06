package evictor

import (
	"fmt"
	"slices"
	"strings"

	"k8s.io/utils/ptr"

	"github.com/plimsoll-io/plimsoll/agent/api"
	"github.com/plimsoll-io/plimsoll/agent/internal/source"
	"github.com/plimsoll-io/plimsoll/agent/internal/source/kubelet"
	"github.com/plimsoll-io/plimsoll/eviction"
)

// A line is an eviction threshold as a number: nodefs.available<10% on a disk of 100 GiB is a line at 10 GiB free. This
// file works out each filesystem's lines from the kubelet's settings and --eviction-hard. A filesystem has the lines of
// each role that it plays for the kubelet: nodefs, imagefs or containerfs.

// Lines returns the least that must stay free on fs: the highest hard or soft threshold of its
// roles. A result is nil when there is no such threshold. A hardOverride that is not nil takes the
// place of all the kubelet's hard thresholds.
func Lines(fs api.Filesystem, k kubelet.Eviction, hardOverride eviction.Thresholds) (bytes, inodes *int64) {
	highest := func(resource eviction.Resource, capacity *int64) (level *int64) {
		for _, line := range linesOf(fs, resource, ptr.Deref(capacity, 0), k, hardOverride) {
			level = new(max(ptr.Deref(level, 0), line.Level))
		}
		return level
	}
	return highest(eviction.Bytes, fs.CapacityBytes), highest(eviction.Inodes, fs.Inodes)
}

// linesOf returns the lines on one resource of fs. With a capacity of zero there are none: some
// filesystems have no count of inodes.
func linesOf(fs api.Filesystem, resource eviction.Resource, capacity int64, k kubelet.Eviction, hardOverride eviction.Thresholds) []eviction.Line {
	if hardOverride != nil {
		k.Hard = hardOverride
	}
	suffix := ".available"
	if resource == eviction.Inodes {
		suffix = ".inodesFree"
	}
	var lines []eviction.Line
	for _, role := range fs.Roles {
		if role == api.RoleLogs || capacity == 0 {
			continue
		}
		// The two differ only for containerfs. A hard threshold that names it is used, and all else is inherited.
		signal, inherited := eviction.Signal(string(role)+suffix), eviction.Signal(string(settingsRole(role, fs))+suffix)
		amount, set := k.Hard[signal]
		if !set {
			amount = k.Hard[inherited]
		}
		reclaim := k.MinimumReclaim[inherited].Of(capacity)
		if level := amount.Of(capacity); level > 0 {
			lines = append(lines, eviction.Line{Signal: signal, Level: level, Reclaim: reclaim})
		}
		if level := k.Soft[inherited].Of(capacity); level > 0 {
			lines = append(lines, eviction.Line{Signal: signal, Level: level, Reclaim: reclaim, Soft: true, Grace: k.SoftGracePeriod[inherited], PodGrace: k.MaxPodGrace})
		}
	}
	return lines
}

// settingsRole returns the role whose settings the kubelet applies to a role. containerfs has none of
// its own: it takes those of nodefs where the two are one disk, and otherwise those of imagefs.
func settingsRole(role api.Role, fs api.Filesystem) api.Role {
	switch {
	case role != api.RoleContainer:
		return role
	case fs.HasRole(api.RoleNode):
		return api.RoleNode
	}
	return api.RoleImage
}

// assumedLine is the reason that is given while lineIsAssumed.
const assumedLine = "the kubelet's thresholds could not be read, so nobody is evicted without --eviction-hard"

// lineIsAssumed reports whether the lines are only the kubelet's defaults, because its real settings could not be read
// and there is no --eviction-hard. No pod is evicted on such a guess.
func (e *Evictor) lineIsAssumed(node source.Facts) bool {
	return node.Kubelet.Eviction.Assumed && e.options.Hard == nil
}

// minLineBytes is the least that anyone means to keep free. A smaller line has lost its % or its unit.
const minLineBytes = 1 << 20

// tinyLine warns of a threshold such as nodefs.available<10, which is ten bytes.
func tinyLine(thresholds eviction.Thresholds) string {
	for _, signal := range []eviction.Signal{eviction.NodeBytes, eviction.ImageBytes, eviction.ContainerBytes} {
		if n := thresholds[signal].Quantity; n > 0 && n < minLineBytes {
			return fmt.Sprintf("the line %s<%d is only %[2]d bytes; write a share such as 10%% or a size such as 5Gi", signal, n)
		}
	}
	return ""
}

// linesProblem says what is wrong with the lines, if anything.
func (e *Evictor) linesProblem(node source.Facts) string {
	k, enforcing := node.Kubelet.Eviction, e.options.Mode == api.EvictionEnforce
	switch {
	case k.Invalid != nil:
		return "some of the kubelet's settings are left out: " + strings.ReplaceAll(k.Invalid.Error(), "\n", "; ")
	case enforcing && e.lineIsAssumed(node):
		return assumedLine
	case e.options.Hard == nil && tinyLine(k.Hard) != "":
		return "in the kubelet's settings, " + tinyLine(k.Hard)
	}
	if !slices.ContainsFunc(node.Filesystems, func(fs api.Filesystem) bool { return fs.LineBytes != nil || fs.LineInodes != nil }) {
		return "no filesystem has an eviction line"
	}
	return ""
}
