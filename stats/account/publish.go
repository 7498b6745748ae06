package account

import (
	"maps"
	"path"
	"slices"
	"strings"
	"time"
)

// This file makes the Snapshot at the end of each pass. An area is a subtree of the disk that has one size and one
// timestamp (area.go). Its changes are counted in rounds (work.go), and in the middle of a round its size can be wrong:
// a folder that was moved may have been taken out and not yet put back. So each area keeps what was last published of
// it, and that is renewed only between rounds.

// publishedArea is what snapshots show of an area.
type publishedArea struct {
	// areas has the area itself, and then the files that it lists.
	areas []Area
	// stamp is the time at which those sizes are known to have been true. It is zero until the area has been measured.
	stamp time.Time
	// listedUntil is the time up to which every change of its names has been worked on.
	listedUntil time.Time
}

func (a *account) publish() *Snapshot {
	b := &a.balance
	s := &Snapshot{
		Device: a.device, Plan: a.planInUse, Used: b.used.at(b.usedAt), OverheadBytes: a.mounts.overhead(b.used.inodes),
		Deleted: a.writers.deleted, Crowded: slices.Sorted(maps.Keys(a.writers.open.OverLimit)),
		Unexplained: a.unexplained().at(a.now), Polled: a.whyPolled(), Overflows: a.events.overflows, Unreached: a.unreached,
	}
	a.sortAreas()
	// indexes has the index in s.Areas of each of a.areas. They differ because of the files in between.
	indexes, count, isMeasuring := make([]int, len(a.areas)), 0, false
	for i, area := range a.areas {
		a.updatePublished(area)
		indexes[i], count = count, count+len(area.published.areas)
		awaitsFirstSize := area.isRead && area.err == nil && area.published.stamp.IsZero()
		isMeasuring = isMeasuring || awaitsFirstSize
		if area.err != nil && !area.hasPriority {
			s.Problem = area.err.Error()
		}
	}
	if a.statfsErr != nil {
		s.Problem = a.statfsErr.Error()
	}
	a.measuring = a.measuring && isMeasuring
	s.Measuring, s.Areas = a.measuring, make([]Area, 0, count)
	for i, area := range a.areas {
		for j, out := range area.published.areas {
			out.Time, out.ListedUntil, out.Around = area.published.stamp, area.published.listedUntil, indexes[i]
			// The first entry is the area itself. The others are its files, and lie in it.
			if j == 0 {
				out.Around, out.ReservedBytes = -1, area.reserve.bytes
				out.State, out.Detail = a.stateOf(area)
				if parent := area.root.parent; parent != nil {
					out.Around = indexes[parent.area.position]
				}
			}
			s.Areas = append(s.Areas, out)
		}
	}
	for _, o := range slices.Concat(a.shared.linkOverlaps(), a.clones.overlaps) {
		out := Overlap{Bytes: o.size.bytes, Inodes: o.size.inodes, Elsewhere: o.elsewhere}
		for _, area := range o.areas {
			// An area that has ended, or whose folder is detached, is not in a.areas, so its position means nothing.
			if area.root.area == area {
				out.Areas = append(out.Areas, indexes[area.position])
			}
		}
		s.Overlaps = append(s.Overlaps, out)
	}
	return s
}

func (a *account) sortAreas() {
	if !a.areasMoved {
		return
	}
	slices.SortFunc(a.areas, func(x, y *area) int { return strings.Compare(x.path, y.path) })
	for i, area := range a.areas {
		area.position = i
	}
	a.areasMoved = false
}

// updatePublished renews what is published of an area, as far as its round allows.
func (a *account) updatePublished(area *area) {
	p := &area.published
	isBetweenRounds := len(area.round) == 0
	area.awaitsPublishing = false
	if isBetweenRounds {
		if area.isMeasured() {
			p.stamp = a.stampOf(area)
		}
		p.listedUntil = a.listedUntil(area)
	}
	if len(p.areas) > 0 {
		p.areas[0].Path = area.path // A rename shows at once.
	}
	// An area with no timestamp yet shows what has been found so far, even in the middle of a round.
	mayRenew := isBetweenRounds || p.stamp.IsZero()
	if !area.needsRepublishing || !mayRenew {
		return
	}
	area.needsRepublishing = false
	// An area stays Limited until it would have room at twice its size, so that the state does not flap.
	if hasRoom(2*area.folders, a.folders, a.limits.folders) && hasRoom(2*area.sharedNames, len(a.shared.byID), a.limits.sharedFiles) {
		area.limited = ""
	}
	p.areas = area.entries()
}

// listedUntil returns Area.ListedUntil for an area that is between two rounds.
func (a *account) listedUntil(area *area) time.Time {
	mayMissChanges := a.getsNoEvents(area) || a.hasLostEvents(area) || !area.isMeasured()
	switch {
	case area.isRead && mayMissChanges:
		return area.published.stamp
	case len(area.waiting) > 0:
		return area.waitingSince
	}
	return a.now
}

// entries returns an area's entries in Snapshot.Areas, without their times and states. The first is the area itself. If
// it is marked Split, the files that its top folder knows by name follow, and the first entry leaves those out.
func (area *area) entries() []Area {
	own := Area{Path: area.path, IsRead: area.isRead, GrowthIn: area.path}
	size, growth, files := area.size, maps.Clone(area.growth), []Area(nil)
	if area.root.marks.splits() {
		for name, f := range area.root.named {
			if f.isShared {
				continue
			}
			p, grown := path.Join(area.path, name), f.growth()
			file := Area{Path: p, IsFile: true, IsRead: area.isRead, GrowthIn: area.path, Usage: amount{f.bytes, 1}.at(time.Time{})}
			if grown != (amount{}) && growth != nil {
				file.Growth = listGrowth(map[writer]amount{f.writer: grown})
				growth[f.writer] = growth[f.writer].minus(grown)
			}
			files, size = append(files, file), size.minus(amount{f.bytes, 1})
		}
		slices.SortFunc(files, func(x, y Area) int { return strings.Compare(x.Path, y.Path) })
	}
	own.Usage, own.Growth = size.at(time.Time{}), listGrowth(growth)
	if fastest := area.fastestFolder; fastest != nil && fastest.area == area && hasNearlyAll(fastest.growth(), area.growth) {
		own.GrowthIn = fastest.path()
	}
	return append([]Area{own}, files...)
}

// hasNearlyAll reports whether part is at least nine tenths of the bytes that all writers have added.
func hasNearlyAll(part amount, growth map[writer]amount) bool {
	var all int64
	for _, grown := range growth {
		all += grown.bytes
	}
	return part.bytes >= all-all/10
}

func listGrowth(growth map[writer]amount) (list []Growth) {
	for by, grown := range growth {
		out := Growth{Bytes: grown.bytes, Inodes: grown.inodes, Anonymous: by == writer{}}
		if !out.Anonymous {
			out.Owner = by.Value()
		}
		if grown != (amount{}) {
			list = append(list, out)
		}
	}
	return list
}

// stateOf returns an area's State and its Detail. An old timestamp alone does not make it Slow: there must be a known
// cause.
func (a *account) stateOf(area *area) (State, string) {
	lagsSince := func(since time.Time) bool { return !since.IsZero() && a.now.Sub(since) > slowAfter }
	switch {
	case area.err != nil:
		return Failed, area.err.Error()
	case area.published.stamp.IsZero():
		return Measuring, ""
	case area.limited != "":
		return Limited, area.limited
	case !lagsSince(area.published.stamp):
		return Current, ""
	case a.getsNoEvents(area):
		if area.survey != nil && lagsSince(area.survey.started) {
			return Slow, "it takes long to read"
		}
	case a.statfsErr != nil:
		return Slow, "its size cannot be checked against its filesystem's: " + a.statfsErr.Error()
	case a.hasLostEvents(area):
		return Slow, "notifications were lost, so it waits to be read again"
	case len(area.round) > 0 && lagsSince(area.roundStarted):
		return Slow, "it changes faster than its share of the CPU can follow"
	case lagsSince(area.doubtedSince):
		return Slow, "changes on its filesystem do not add up, and their writer is being looked for"
	}
	return Current, ""
}

// whyPolled says why some areas get no events, or returns "" if all do. Of the reasons of several overlays it takes the last in
// alphabetical order, so that the answer does not change with the order of the map.
func (a *account) whyPolled() (reason string) {
	if a.events.err != nil {
		return a.events.err.Error()
	}
	for _, err := range a.events.overlays.unwatched {
		reason = max(reason, err.Error())
	}
	return reason
}
