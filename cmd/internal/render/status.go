package render

import (
	"time"

	"github.com/plimsoll-io/plimsoll/agent/api"
	"github.com/plimsoll-io/plimsoll/internal/text"
)

// staleAfter is the age from which a page warns that what it shows is old. A working agent makes a fresh report when it is asked.
const staleAfter = 5 * time.Second

// Status shows a node's report, with ages counted up to now. Unless all is asked for, it leaves out what is healthy and tiny.
func Status(report *api.Report, all bool, now time.Time, width int) string {
	p, shown, leftOut := newPage(now, width), report, ""
	if !all {
		shown, leftOut = notable(report)
	}
	printHeading(p, report)
	printConditions(p, shown)
	for _, d := range report.SlowDisks {
		printSlowDisk(p, d)
	}
	printFilesystems(p, shown)
	printPods(p, shown, all)
	printDisks(p, report)
	printClaims(p, report, report.Volumes)
	printVolumes(p, report, all)
	printEviction(p, report)
	printBlockers(p, report)
	printMissing(p, report.Missing)
	if leftOut != "" {
		p.gap()
		p.wrap("", "Left out as healthy or tiny: "+leftOut+". -o wide shows all.")
	}
	return p.String()
}

func printHeading(p *page, r *api.Report) {
	p.line("Node %s at %s", text.Clean(r.Node), r.Time.Format(timeLayout))
	if age := p.now.Sub(r.Time); age > staleAfter {
		p.wrap("", "This report is "+text.Duration(age)+" old: the agent has stopped making new ones.")
	}
}

func printConditions(p *page, r *api.Report) {
	t := table{header: []string{"CONDITION", "STATUS", "REASON", "FOR"}, right: []int{3}, shrink: 2}
	for _, c := range r.Conditions {
		t.row(string(c.Type), string(c.Status), c.Reason, p.age(c.Since))
		// The agent does not update a message at once, since each change is a write to the Node. So the numbers in it
		// may be old, and it is then shown with its age.
		if isOld := !c.MessageTime.IsZero() && p.now.Sub(c.MessageTime) > staleAfter; c.Status == api.StatusTrue && isOld {
			t.note("As of " + p.age(c.MessageTime) + " ago: " + c.Message)
		} else if c.Status == api.StatusTrue {
			t.note(c.Message)
		}
	}
	p.table(t)
}

// printMissing writes which sources could not be read, and why.
func printMissing(p *page, missing []api.Missing) {
	if len(missing) > 0 {
		p.gap()
	}
	for _, m := range missing {
		p.wrap("", "Without "+m.Source+": "+m.Reason)
	}
}

// commandFor returns how to put a command to a report's node: through kubectl if it is in a cluster. The name may be empty.
func commandFor(r *api.Report, command, name string) string {
	switch {
	case !r.Lacks(api.SourceAPIServer):
		return text.FromDesk(command, name, r.Node)
	case name == "":
		return "plimsoll " + command
	}
	return text.Shell("plimsoll", command, name)
}
