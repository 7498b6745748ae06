package owners

import (
	"path"
	"slices"
	"strings"

	"github.com/plimsoll-io/plimsoll/agent/api"
	"github.com/plimsoll-io/plimsoll/stats/account"
)

// This file joins sizes to owners. A snapshot from package account cuts a disk into areas, which are subtrees with one
// size each. The Map has titles, which say whose a path is (titles.go). An area without a title belongs to the owner of
// the area around it, or else to the host.

// Split is the owner of each area of each disk at one instant.
type Split struct {
	ownerMap *Map
	disks    []*diskSplit
	// areaOf has the area of each part of a pod, by the part's number. It is nil for a part that no snapshot has.
	areaOf []*ownedArea
}

type diskSplit struct {
	*diskMap
	*account.Snapshot
	// areas is in the order of the snapshot's.
	areas []ownedArea
}

// ownedArea is an area and whose it is.
type ownedArea struct {
	*account.Area
	title
	// isGrouping is true if the areas in it are named one by one.
	isGrouping bool
	// top is the index of the nearest area at or above it whose folder is named by itself, such as /var/crash.
	top int
	// Hard links and reflinks put the same space into several areas' sizes. duplicateBytes and duplicateInodes are what
	// has to be taken off this area's size, because it is counted elsewhere. keptBytes is counted here, but another
	// owner keeps it too. Removing this area's owner frees neither. See countOnce.
	duplicateBytes, duplicateInodes, keptBytes int64
}

// Split gives each area of the snapshots its owner.
func (m *Map) Split(snapshots []*account.Snapshot) *Split {
	s := &Split{ownerMap: m, areaOf: make([]*ownedArea, m.parts)}
	for _, snapshot := range snapshots {
		if m.disks[snapshot.Device] == nil {
			continue
		}
		d := &diskSplit{m.disks[snapshot.Device], snapshot, make([]ownedArea, len(snapshot.Areas))}
		for i := range d.areas {
			d.areas[i] = d.ownedAreaAt(i)
			if part := d.areas[i].part; part != nil {
				s.areaOf[part.number] = &d.areas[i]
			}
		}
		for _, overlap := range snapshot.Overlaps {
			d.countOnce(overlap)
		}
		s.disks = append(s.disks, d)
	}
	return s
}

// ownedAreaAt decides whose the snapshot's area i is. The area around it, whose index is Around, comes earlier in the
// snapshot and so has been decided. Around is negative if there is none.
func (d *diskSplit) ownedAreaAt(i int) ownedArea {
	owned := ownedArea{Area: &d.Areas[i], top: i}
	var around ownedArea
	if owned.Around >= 0 {
		around = d.areas[owned.Around]
	}
	standsAlone := owned.Around < 0 || around.isGrouping
	if !standsAlone || owned.IsFile {
		owned.top = around.top
	}
	t, hasTitle := d.titles[owned.Path]
	switch {
	case hasTitle:
		owned.title = t
	case standsAlone:
		// It is one of the host's own files or folders. The ledger gives it a name only if it is large enough to need one.
		owned.owner, owned.isGrouping = &owner{Owner: api.Owner{Kind: api.OwnerFolder}}, d.grouping[owned.Path]
	default:
		owned.owner, owned.shared = around.owner, around.shared
	}
	return owned
}

// countOnce takes space that is in several areas' sizes, such as a hard-linked file, and lets just one of them count
// it: the keeper. A pod's usage is what deleting it frees, so the keeper is the first area that is not a pod's, if
// there is one. With a file linked into an emptyDir and into /var/cache, /var/cache counts it. If the overlap is
// Elsewhere, some other folder counts it already, and none of these does.
func (d *diskSplit) countOnce(overlap account.Overlap) {
	if len(overlap.Areas) == 0 {
		return
	}
	keeper := max(slices.IndexFunc(overlap.Areas, func(i int) bool { return !d.areas[i].isOfAPod() }), 0)
	keepersOwner := d.areas[overlap.Areas[keeper]].owner
	hasOneOwner := !slices.ContainsFunc(overlap.Areas, func(i int) bool { return d.areas[i].owner != keepersOwner })
	for n, i := range overlap.Areas {
		switch area := &d.areas[i]; {
		case n != keeper || overlap.Elsewhere:
			area.duplicateBytes, area.duplicateInodes = area.duplicateBytes+overlap.Bytes, area.duplicateInodes+overlap.Inodes
		case !hasOneOwner:
			area.keptBytes += overlap.Bytes
		}
	}
}

// VolumeFolders returns the host paths of the folders that no claim is known to own, and whose names may be a volume's.
func (s *Split) VolumeFolders() (dirs []string) {
	for _, d := range s.disks {
		for i := range d.areas {
			area := &d.areas[i]
			isHosts := area.Kind == api.OwnerFolder && area.Name == "" || area.Kind == api.OwnerHostPath
			if isHosts && !area.IsFile && strings.Contains(path.Base(area.Path), VolumeNamePart) {
				if dir, reachable := d.ToHost(area.Path); reachable {
					dirs = append(dirs, dir)
				}
			}
		}
	}
	return dirs
}
