package render

import (
	"cmp"
	"slices"
	"strings"

	"k8s.io/utils/ptr"

	"github.com/plimsoll-io/plimsoll/agent/api"
	"github.com/plimsoll-io/plimsoll/internal/text"
)

// printVolumes writes the table of volumes in status: first the stuck ones, and then those that are arriving or being
// released. A volume that is simply in use is listed only if it has a cause, or if all is true.
func printVolumes(p *page, r *api.Report, all bool) {
	t := table{header: []string{"VOLUME", "PHASE", "FOR", "STUCK", "CAUSE"}, right: []int{2}}
	urgency := func(v api.Volume) int {
		switch {
		case v.Stuck:
			return 2
		case v.Pending():
			return 1
		}
		return 0
	}
	for _, v := range highestFirst(slices.Concat(r.Arrivals, r.Volumes), urgency) {
		if !all && !v.Pending() && v.Cause == "" {
			continue
		}
		t.row(volumeName(v), string(v.Phase), p.age(v.Since), yesNo(v.Stuck), cmp.Or(string(v.Cause), noValueCell))
		if v.Phase.Arriving() {
			t.detail("For", text.Clean(strings.Join(v.Pods, ", ")))
		}
		if len(v.Evidence) > 0 {
			t.note(v.Evidence[0])
		}
		if v.Stuck {
			t.addNotes(note{text: "For the remedy: " + commandFor(r, "why", v.Name()), isCommand: true})
		}
	}
	p.table(t)
}

// printClaims writes the table of the claims that are in use, the fullest first.
func printClaims(p *page, r *api.Report, volumes []api.Volume) {
	t := table{header: []string{"CLAIM", "SIZE", "AVAIL", "INODES FREE", "GROWTH", "FULL IN"}, right: []int{1, 2, 3, 4, 5}}
	// This is the free share, negated so that the fullest ranks highest.
	fullness := func(v api.Volume) float64 {
		fs, _ := r.SpaceOf(v)
		return -float64(ptr.Deref(fs.AvailableBytes, 1)) / float64(ptr.Deref(fs.CapacityBytes, 1))
	}
	for _, v := range highestFirst(volumes, fullness) {
		if v.Claim == "" || v.Pending() || v.Block || len(v.Mountpoints) == 0 {
			continue
		}
		fs, _ := r.SpaceOf(v)
		t.row(volumeName(v), size(fs.CapacityBytes), size(fs.AvailableBytes), count(fs.InodesFree), growth(fs.BytesPerSecond), countdown(fs.ForecastSeconds))
		for _, warning := range v.Warnings {
			t.note("It " + warning.Message)
		}
	}
	p.table(t)
}

// volumeName prefers the claim's name, which people know better than the PersistentVolume's.
func volumeName(v api.Volume) string {
	if v.Claim == "" {
		return v.Name()
	}
	return v.Namespace + "/" + v.Claim
}
