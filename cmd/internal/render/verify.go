package render

import (
	"time"

	"github.com/plimsoll-io/plimsoll/agent/api"
)

// Comparisons is the page of status --verify, which checks the reported usage of each part of a pod, such as an
// emptyDir, against a new walk of its folder. It counts the parts that match, and lists those that differ or have a
// remark.
func Comparisons(comparisons []api.Comparison, width int) string {
	t := table{header: []string{"POD", "REPORTED", "WALKED", "INODES", "WALKED", "MATCH"}, right: []int{1, 2, 3, 4}}
	same := 0
	for _, c := range comparisons {
		if c.Match == api.MatchSame {
			same++
		}
		if c.Match != api.MatchSame || c.Reason != "" {
			t.row(podName(api.Pod{Namespace: c.Namespace, Name: c.Pod}),
				size(c.Part.UsedBytes), size(c.WalkedBytes), count(c.Part.InodesUsed), count(c.WalkedInodes), string(c.Match))
			t.note(partName(c.Part) + ": " + c.Reason)
		}
	}
	p := newPage(time.Time{}, width)
	p.line("%d of %d parts equal a new walk, in bytes and in inodes.", same, len(comparisons))
	p.table(t)
	return p.String()
}
