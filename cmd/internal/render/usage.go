package render

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/plimsoll-io/plimsoll/agent/api"
	"github.com/plimsoll-io/plimsoll/cmd/internal/fleet"
	"github.com/plimsoll-io/plimsoll/internal/text"
)

// maxFleetRows keeps a table of a large cluster on one screen.
const maxFleetRows = 20

// fleetRows writes the first maxFleetRows of a table, or every row if all is true. what is the plural noun for the rows
// in the line that counts those left out.
func (p *page) fleetRows(t table, all bool, what string) {
	if all {
		p.shortTable(t, math.MaxInt, what)
	} else {
		p.shortTable(t, maxFleetRows, "For all, -o wide. Smaller "+what)
	}
}

// shortKinds has kubectl's short names.
var shortKinds = map[string]string{
	"Deployment": "deploy", "StatefulSet": "sts", "DaemonSet": "ds", "ReplicaSet": "rs", "ReplicationController": "rc", "CronJob": "cronjob",
}

// workloadWord names a workload as du and kubectl take it.
func workloadWord(w api.Workload) string {
	kind, name := w.Split()
	return cmp.Or(shortKinds[kind], strings.ToLower(kind)) + "/" + name
}

// Usage shows who uses the nodes' disks: the groups, and then the workloads. namespace is empty if they are of all namespaces.
func Usage(u fleet.Usage, namespace string, order Order, all bool, width int) string {
	p := newPage(time.Time{}, width)
	where := onNodes(u.Coverage)
	if namespace != "" {
		where = "in " + namespace + ", " + where
	}
	p.wrap("", fmt.Sprintf("Pods %s: %d, using %s.", where, u.Total.Pods, usedCell(u.Total)))
	rank := func(s fleet.Sum) float64 { return order.rank(&s.UsedBytes, &s.InodesUsed, &s.BytesPerSecond) }
	if namespace == "" || u.Label != "" {
		t := sumsTable(strings.ToUpper(cmp.Or(u.Label, "namespace")))
		for _, s := range highestFirst(u.Groups, rank) {
			t.row(sumCells(s, cmp.Or(s.Group, "(none)"))...)
		}
		p.fleetRows(t, all, "ones")
	}
	t := sumsTable("WORKLOAD")
	for _, s := range highestFirst(u.Workloads, rank) {
		name := workloadWord(s.Workload)
		if namespace == "" {
			name += " -n " + s.Namespace
		}
		t.row(sumCells(s, name)...)
	}
	p.fleetRows(t, all, "workloads")
	p.gap()
	if slices.ContainsFunc(slices.Concat(u.Groups, u.Workloads), hasStarredCell) {
		p.line("* Only some of the pods have one.")
	}
	if u.Total.Unmeasured > 0 {
		p.wrap("", "+ The size of "+counted(u.Total.Unmeasured, "pod")+" is not known, so there is more.")
	}
	p.wrap("", "USED is what deleting the pods would free, without their claims. For a workload's peak, and the request and limit that it should have:")
	p.line("  kubectl plimsoll du WORKLOAD")
	printUnanswered(p, u.Coverage)
	return p.String()
}

// hasStarredCell reports whether sumCells puts a star on a sum's request or limit, because only some of its pods have one.
func hasStarredCell(s fleet.Sum) bool {
	isPartial := func(p fleet.Promise) bool { return p.Pods != 0 && p.Pods != s.Pods }
	return isPartial(s.Request) || isPartial(s.Limit)
}

func sumsTable(title string) table {
	return table{header: []string{title, "PODS", "USED", "REQUEST", "LIMIT", "INODES", "GROWTH"}, right: []int{1, 2, 3, 4, 5, 6}}
}

func sumCells(s fleet.Sum, name string) []string {
	promised := func(p fleet.Promise) string {
		switch p.Pods {
		case 0:
			return "none"
		case s.Pods:
			return text.Bytes(p.Bytes)
		}
		return text.Bytes(p.Bytes) + "*"
	}
	inodes, rate := text.Count(s.InodesUsed), growth(&s.BytesPerSecond)
	if s.Unmeasured == s.Pods {
		inodes, rate = noValueCell, noValueCell
	}
	return []string{name, strconv.Itoa(s.Pods), usedCell(s), promised(s.Request), promised(s.Limit), inodes, rate}
}

// usedCell formats a sum's bytes, with a + if some of its pods have not been measured.
func usedCell(s fleet.Sum) string {
	switch s.Unmeasured {
	case 0:
		return text.Bytes(s.UsedBytes)
	case s.Pods:
		return noValueCell
	}
	return text.Bytes(s.UsedBytes) + "+"
}
