package render

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/plimsoll-io/plimsoll/agent/api"
	"github.com/plimsoll-io/plimsoll/internal/text"
)

const (
	dayLayout   = "Jan 02 15:04:05"
	clockLayout = "15:04:05"
)

// History lists a node's incidents, the newest last.
func History(h api.History, now time.Time, width int) string {
	p := newPage(now, width)
	if len(h.Incidents) == 0 && h.Unread == "" {
		p.line("The history of %s has no incident.", h.Node)
	}
	t := table{header: []string{"ID", "BEGAN (UTC)", "LASTED", "KIND", "PODS LOST"}, right: []int{4}}
	for _, i := range h.Incidents {
		t.row(i.ID, i.Began.UTC().Format(dayLayout), lasted(i, now), string(i.Kind), podsLost(i))
		t.note(i.Summary)
	}
	p.table(t)
	if h.Unread != "" {
		p.gap()
		p.wrap("", "Not all of the history could be read: "+h.Unread+".")
	}
	if h.Problem != "" {
		p.gap()
		p.wrap("", "Incidents may be missing: "+h.Problem+".")
	}
	return p.String()
}

func podsLost(i api.Incident) string {
	// Pods may have been evicted while the agent was not watching, and the count is then only a lower bound.
	stoppedUnderPressure := i.Interrupted && i.Kind == api.IncidentDiskPressure
	switch unseen := i.LossesUnseen || stoppedUnderPressure; {
	case unseen && i.PodsLost == 0:
		return noValueCell
	case unseen:
		return strconv.Itoa(i.PodsLost) + " or more"
	}
	return strconv.Itoa(i.PodsLost)
}

func lasted(i api.Incident, now time.Time) string {
	switch {
	case i.Interrupted:
		return text.Duration(i.LastSeen.Sub(i.Began)) + " or more"
	case i.Ended.IsZero():
		return text.Duration(now.Sub(i.Began)) + " so far"
	}
	return text.Duration(i.Ended.Sub(i.Began))
}

// Incident shows how one incident went.
func Incident(i api.Incident, now time.Time, width int) string {
	p := newPage(now, width)
	p.wrap("", fmt.Sprintf("%s %s: %s.", i.Kind, i.ID, i.Summary))
	end := "ended after " + lasted(i, now)
	if i.Interrupted {
		end = "was still there after " + text.Duration(i.LastSeen.Sub(i.Began)) + ", when the agent or the node stopped"
	} else if i.Ended.IsZero() {
		end = "has not ended"
	}
	p.wrap("", fmt.Sprintf("It began on %s UTC, %s ago, and %s.", i.Began.UTC().Format(dayLayout), text.Duration(now.Sub(i.Began)), end))
	for n, disk := range i.Details.Disks {
		if n == 0 || disk.Short {
			p.plot(disk)
			p.table(grownTable("OWNER", disk.Owners))
			p.table(grownTable("HOST FOLDER", disk.Folders))
		}
	}
	p.timeline(i.Details)
	if d := i.Details.SlowDisk; d != nil && d.Verdict != nil {
		printFinding(p, "As the agent last saw it", d.Verdict.Finding)
		printUsers(p, *d, nil, maxIORows)
	}
	if v := i.Details.Volume; v != nil && i.Kind == api.IncidentStuckVolume {
		p.gap()
		p.line("As the agent last saw it:")
		return p.String() + Why(*v, true, i.LastSeen, width)
	}
	return p.String()
}

// grownTable lists the owners or the folders that grew during an incident. what is the title of its first column.
func grownTable(what string, list []api.Grown) table {
	t := table{header: []string{what, "KIND", "GREW BY", "NEW FILES", "AT MOST"}, right: []int{2, 3, 4}, shrink: 0}
	for _, g := range list {
		name, bytes, files := cmp.Or(g.Name, noValueCell), noValueCell, noValueCell
		if g.GrewBytes > 0 || g.GrewInodes > 0 {
			bytes, files = text.Bytes(g.GrewBytes), text.Count(g.GrewInodes)
		}
		t.row(name, string(g.Kind), bytes, files, size(g.UsedBytes))
		if g.Kind == api.OwnerPods {
			t.detail("Most in", g.Detail)
		} else {
			t.detail("Used by", g.Detail)
		}
	}
	return t
}

// timeline lists the notes, the decisions and the lost pods in the order of their times.
func (p *page) timeline(d api.IncidentDetails) {
	all := slices.Clone(d.Notes)
	for _, decision := range d.Decisions {
		label := "Decided " + decision.Decision
		if decision.Mode != string(api.EvictionEnforce) {
			label += " (only observing)"
		}
		all = append(all, api.Note{Time: decision.Time, Text: label + ": " + decision.Summary})
	}
	for _, lost := range d.Lost {
		all = append(all, api.Note{Time: lost.Time, Text: lossWords(lost)})
	}
	slices.SortStableFunc(all, func(a, b api.Note) int { return a.Time.Compare(b.Time) })
	if len(all) > 0 {
		p.gap()
	}
	for _, note := range all {
		p.wrap("", note.Time.UTC().Format(clockLayout)+" "+note.Text)
	}
	if d.Omitted > 0 {
		p.line("There was no room for %d more.", d.Omitted)
	}
}

func lossWords(lost api.LostPod) string {
	by := map[string]string{"kubelet": "The kubelet", "plimsoll": "Plimsoll"}[lost.By]
	return strings.Join(strings.Fields(fmt.Sprintf("%s evicted %s. %s %s", cmp.Or(by, lost.By), lost.Pod, lost.Why, lost.Grew)), " ")
}
