package render

import (
	"cmp"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/plimsoll-io/plimsoll/agent/api"
	"github.com/plimsoll-io/plimsoll/cmd/internal/fleet"
	"github.com/plimsoll-io/plimsoll/internal/text"
)

// maxIORows bounds the users of one disk, and those that wait, unless all are asked for.
const maxIORows = 8

// IO shows why each disk is slow, if any is, and then the disks, who uses them and who waits.
func IO(io api.IO, isWide bool, now time.Time, width int) string {
	p := newPage(now, width)
	p.line("Node %s at %s", text.Clean(io.Node), io.Time.Format(timeLayout))
	printIO(p, io, isWide)
	return p.String()
}

// WorkloadIO is IO for each of a workload's nodes. Ages are counted from each answer, since the nodes' clocks may differ.
func WorkloadIO(all fleet.IO, isWide bool, width int) string {
	var pages []string
	for _, io := range all.Nodes {
		pages = append(pages, IO(io, isWide, io.Time, width))
	}
	p := newPage(time.Time{}, width)
	p.out.WriteString(strings.Join(pages, "\n"))
	printUnanswered(p, all.Coverage)
	return p.String()
}

func printIO(p *page, io api.IO, isWide bool) {
	for _, d := range io.Disks {
		printSlowDisk(p, d)
	}
	// A disk that is neither the node's nor a claim's matters only while it works.
	disks := slices.DeleteFunc(slices.Clone(io.Disks), func(d api.DiskIO) bool {
		isNodesOrClaims := len(d.Roles)+len(d.Claims) > 0
		return !isWide && !isNodesOrClaims && d.Healthy && d.Activity.Operations() == 0
	})
	limit := maxIORows
	if isWide {
		limit = math.MaxInt
	}
	printDisksIO(p, disks)
	for _, d := range disks {
		printUsers(p, d, io.Asked, limit)
	}
	t := table{header: []string{"WHO WAITS", "OF THE TIME", "FOR"}, right: []int{1}}
	for _, w := range io.Waiting {
		t.row(partyName(w.IOParty), text.Percent(w.Share), cmp.Or(w.Device, "cannot be told"))
	}
	p.shortTable(t, limit, "Waiting")
	printList(p, "Not known", io.Missing...)
}

func printSlowDisk(p *page, d api.DiskIO) {
	if v := d.Verdict; v != nil {
		printFinding(p, text.Clean(d.Device)+" has been slow for "+p.age(v.Since), v.Finding)
	}
}

func printDisksIO(p *page, disks []api.DiskIO) {
	t := table{header: []string{"DISK", "READ", "WRITTEN", "READS/S", "WRITES/S", "LATENCY", "QUEUE", "AGE"}, right: []int{1, 2, 3, 4, 5, 6, 7}}
	row := func(name string, a *api.DeviceIO, at time.Time) {
		if a == nil {
			t.row(name, noValueCell, noValueCell, noValueCell, noValueCell, noValueCell, noValueCell, noValueCell)
			return
		}
		t.row(append(rateCells(name, a.IORates), orUnknown(a.LatencySeconds, latency), strconv.FormatFloat(a.QueueLength, 'f', 1, 64), p.age(at))...)
	}
	for _, d := range disks {
		row(d.Device, d.Activity, d.Time)
		state := "No verdict. " + d.Note
		if d.Verdict != nil {
			t.style(red)
			state = "Slow."
		} else if d.Healthy {
			state = "Healthy. " + d.Note
		}
		t.note(strings.TrimSpace(holdings(d) + " " + state))
		for _, c := range d.Claims {
			// A claim gets a row of its own only if it shares the disk. Otherwise the disk's row says it all.
			if c.Activity != nil && len(d.Claims)+len(d.Mountpoints) > 1 {
				row("  claim "+c.Namespace+"/"+c.Name, c.Activity, d.Time)
			}
		}
	}
	p.table(t)
}

// holdings says what is on a disk.
func holdings(d api.DiskIO) string {
	var names []string
	for _, point := range d.Mountpoints {
		names = append(names, text.Clean(point))
	}
	for _, c := range d.Claims {
		names = append(names, "claim "+text.Clean(c.Namespace+"/"+c.Name))
	}
	return "It holds " + text.Some(names, 4) + "."
}

// printUsers lists the first limit users of a disk, which are the heaviest, and any that the user asked about. The
// others are summed in one row, so that the table adds up to the disk's total. That row comes just before the last
// entry of d.Users, which is always IORest: the I/O that the kernel charges to nobody.
func printUsers(p *page, d api.DiskIO, asked []string, limit int) {
	if len(d.Users) == 0 || len(d.Users) == 1 && d.Activity.Operations() == 0 {
		return
	}
	t := table{header: []string{"WHO USES " + text.Clean(d.Device), "READ", "WRITTEN", "READS/S", "WRITES/S"}, right: []int{1, 2, 3, 4}}
	var lighter api.IORates
	omitted := 0
	for i, u := range d.Users {
		switch {
		case u.Kind == api.IORest && omitted > 0:
			t.row(rateCells(counted(omitted, "lighter user"), lighter)...)
		case u.Kind != api.IORest && i >= limit && !slices.Contains(asked, u.Name):
			omitted, lighter = omitted+1, lighter.Plus(u.IORates, 1)
			continue
		}
		t.row(rateCells(partyName(u.IOParty), u.IORates)...)
	}
	p.table(t)
}

func partyName(party api.IOParty) string {
	if party.Kind == api.IORest {
		return "unattributed"
	}
	return party.Name
}

func rateCells(name string, r api.IORates) []string {
	return []string{name, growth(&r.ReadBytes), growth(&r.WriteBytes), text.Count(int64(math.Round(r.Reads))), text.Count(int64(math.Round(r.Writes)))}
}

// latency has more digits than duration, since a good disk takes a fraction of a millisecond.
func latency(seconds float64) string {
	if seconds < 0.01 {
		return strconv.FormatFloat(1000*seconds, 'f', 2, 64) + "ms"
	}
	return duration(seconds)
}
