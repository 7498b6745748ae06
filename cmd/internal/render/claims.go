package render

import (
	"cmp"
	"fmt"
	"time"

	"github.com/plimsoll-io/plimsoll/agent/api"
	"github.com/plimsoll-io/plimsoll/cmd/internal/fleet"
	"github.com/plimsoll-io/plimsoll/internal/text"
)

// Claims shows claims in the order given, and their totals. namespace is empty if they are of all namespaces.
func Claims(claims []fleet.Claim, coverage fleet.Coverage, namespace string, now time.Time, width int) string {
	p := newPage(now, width)
	t := table{header: []string{"CLAIM", "FULL", "SIZE", "AVAIL", "FULL IN", "NODE"}, right: []int{1, 2, 3, 4}}
	for _, c := range claims {
		left := countdown(c.ForecastSeconds)
		if within(c.ForecastSeconds, 0) {
			left = "now"
		}
		t.printableRow(c.Namespace+"/"+c.Name, fullness(c.Space), size(c.CapacityBytes), size(c.AvailableBytes), left, cmp.Or(c.Node, noValueCell))
		t.note(text.Join(c.Warnings, ", "), claimNote(c), p.ifOld(c.Time))
	}
	p.table(t)
	switch {
	case len(claims) > 0:
		printClaimTotals(p, fleet.TotalsOf(claims))
	case namespace != "":
		p.wrap("", "No claims were found in the namespace "+namespace+"; -A looks in all.")
	default:
		p.line("No claims were found.")
	}
	printUnanswered(p, coverage)
	return p.String()
}

func claimNote(c fleet.Claim) string {
	switch {
	case c.StuckIn != "":
		return fmt.Sprintf("Stuck in %s: %s", c.StuckIn, cmp.Or(c.Cause, api.CauseUnknown))
	case c.Unbound:
		return "Not bound to a volume"
	case c.Unused:
		return "Unused: " + c.Unmeasured
	case c.Unmeasured != "":
		return "No numbers: " + c.Unmeasured
	case c.ClaimedBytes != nil:
		return "A claim of " + text.Bytes(*c.ClaimedBytes) + " on a larger filesystem, whose numbers these are"
	case c.MostlyEmpty:
		return "Mostly empty"
	}
	return ""
}

func printClaimTotals(p *page, t fleet.ClaimTotals) {
	p.gap()
	total := "In all: " + counted(t.All.Claims, "claim")
	if t.All.Bytes > 0 {
		total += " of " + text.Bytes(t.All.Bytes)
	}
	if t.Measured.Claims > 0 {
		total += fmt.Sprintf(", with %s in use in the %d measured", text.Bytes(t.Measured.Bytes), t.Measured.Claims)
	}
	p.wrap("", total+".")
	if t.MostlyEmpty.Claims > 0 {
		p.wrap("", fmt.Sprintf("Mostly empty: %s, with %s free.", counted(t.MostlyEmpty.Claims, "claim"), text.Bytes(t.MostlyEmpty.Bytes)))
	}
	if t.Unused.Claims > 0 {
		p.wrap("", fmt.Sprintf("Unused: %s of %s. One may still hold data, for a workload that is scaled down or runs now and then.",
			counted(t.Unused.Claims, "claim"), text.Bytes(t.Unused.Bytes)))
	}
}
