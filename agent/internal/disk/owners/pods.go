package owners

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"k8s.io/utils/ptr"

	"github.com/plimsoll-io/plimsoll/agent/api"
	"github.com/plimsoll-io/plimsoll/agent/internal/disk/podfolders"
	"github.com/plimsoll-io/plimsoll/internal/text"
	"github.com/plimsoll-io/plimsoll/stats"
)

// This file makes the report's view of the pods. Each pod has parts (api.Part), such as an emptyDir or a container's layer.
// Most parts are a folder (podFolder). The size of that comes from the disk's account, which is its running sum of what the
// folders hold (package account). The account cuts the disk into areas, each with one size, and a pod's folder is one area.

// Every pod has a few small files of the kubelet's and the runtime's, and XFS often reserves a few blocks for its logs.
// Such parts are listed only from these sizes. Below them they are in the sums all the same, but have no rate.
const minListedBytes, minListedInodes = 256 << 10, 100

// PodInput is what the view of the pods needs besides a Split.
type PodInput struct {
	Filesystems []api.Filesystem
	// Memory has the emptyDirs that are in memory, by path.
	Memory map[string]podfolders.MemorySample
	// SearchedAt is when the pods' folders were last looked for. It is the time of a pod that has none.
	SearchedAt time.Time
}

// Pods returns each pod's use of the disks, and the parts that are in those pods' sums but too small for their lists.
func (s *Split) Pods(in PodInput, trends *Trends) (pods []api.Pod, unlisted []api.Part) {
	pods = make([]api.Pod, 0, len(s.ownerMap.pods))
	folderless := s.folderlessParts(trends)
	layersCount := layersOnNodeDisk(in.Filesystems)
	for _, p := range s.ownerMap.pods {
		parts, small, oldest := s.folderParts(p, trends)
		parts = append(parts, folderless[p.UID]...)
		if !p.Present && !slices.ContainsFunc(parts, hasData) {
			continue
		}
		out := api.Pod{
			UID: p.UID, Namespace: p.Namespace, Name: p.Name, Workload: p.spec.workload, RequestBytes: p.spec.request, LimitBytes: p.spec.limit,
			Parts: parts, MemoryVolumes: memoryParts(p, in.Memory, trends),
		}
		addUp(&out, small, cmp.Or(oldest, in.SearchedAt))
		fillLimitUsage(&out, small, layersCount)
		out.SecondsToLine = trends.secondsToLine(out, in.Filesystems)
		pods, unlisted = append(pods, out), append(unlisted, small...)
	}
	return pods, unlisted
}

// hasData reports whether a part is a reason to go on showing a deleted pod. The empty log folders that
// outlast a pod by a minute are not.
func hasData(part api.Part) bool {
	if part.Kind == api.PartLogs {
		return part.InodesUsed != nil && *part.InodesUsed > 1
	}
	return part.Kind != api.PartHostPath
}

// folderParts returns a part for each of a pod's folders, and one for each disk on which XFS has reserved space for the
// pod's unwritten data. Parts that are too small to list are returned as unlisted. oldest is the time of the folder
// that was measured longest ago.
func (s *Split) folderParts(p *pod, trends *Trends) (parts, unlisted []api.Part, oldest time.Time) {
	parts = make([]api.Part, 0, len(p.parts))
	var reserved map[stats.Device]stats.Usage
	for _, folder := range p.parts {
		area := s.areaOf[folder.number]
		isGone, problem := s.whyNoArea(folder)
		if isGone {
			continue
		}
		isMeasured := area != nil && !area.Time.IsZero()
		if isMeasured {
			oldest = earlierKnown(oldest, area.Time)
		}
		if isMeasured && area.ReservedBytes > 0 {
			if reserved == nil {
				reserved = map[stats.Device]stats.Usage{}
			}
			reserved[folder.device] = plus(reserved[folder.device], stats.Usage{Time: area.Time, Bytes: area.ReservedBytes})
		}
		out := describePart(folder, area, problem)
		if isMeasured && folder.Kind == api.PartOther && area.Bytes < minListedBytes && area.Inodes < minListedInodes {
			unlisted = append(unlisted, withSize(out, area.Usage))
			continue
		}
		out.LimitBytes = p.spec.limits[partName{folder.Kind, folder.Name}]
		if isMeasured {
			trends.observe(trendKey{path: folder.Path}, area.Usage).fill(&out)
		}
		parts = append(parts, out)
	}
	for _, device := range slices.Sorted(maps.Keys(reserved)) {
		rated := trends.observe(trendKey{device: device, of: string(api.PartReserved), uid: p.UID}, reserved[device])
		out := api.Part{Kind: api.PartReserved, Name: device.String(), DeviceNumber: device.String()}
		if rated.Bytes < minListedBytes {
			unlisted = append(unlisted, withSize(out, rated.Usage))
			continue
		}
		rated.fill(&out)
		parts = append(parts, out)
	}
	return parts, unlisted, oldest
}

// withSize gives a part its size, and no rate.
func withSize(part api.Part, used stats.Usage) api.Part {
	part.Time, part.UsedBytes, part.InodesUsed = used.Time, &used.Bytes, &used.Inodes
	return part
}

// whyNoArea says of a folder with no area whether it has gone, or what keeps the account from it. With neither, the account has yet to look.
func (s *Split) whyNoArea(folder *podFolder) (isGone bool, problem string) {
	i := slices.IndexFunc(s.disks, func(d *diskSplit) bool { return d.Device == folder.device })
	if i < 0 || s.areaOf[folder.number] != nil {
		return false, ""
	}
	d := s.disks[i]
	if len(d.Areas) == 0 {
		return false, d.Problem
	}
	problem = d.Unreached[folder.fsPath]
	// Every pod's folder is marked with Priority (see addPart), but the snapshot may have been made by an older plan, from before
	// the folder was known. If its plan has the mark, the account has looked: no area and no problem then mean no folder.
	wasLookedFor := d.Plan.Marks[folder.fsPath].Priority
	return wasLookedFor && problem == "", problem
}

// describePart returns a part without its size. area is nil if the account has none for it.
func describePart(folder *podFolder, area *ownedArea, problem string) api.Part {
	out := api.Part{
		Kind: folder.Kind, Name: folder.Name, Path: folder.Path, ContainerID: folder.ContainerID, Exited: folder.Exited,
		DeviceNumber: folder.deviceNumber,
	}
	switch {
	case folder.fsPath == "":
		out.State, out.Detail = api.PartError, "not on a local filesystem"
	case problem != "":
		out.State, out.Detail = api.PartError, text.Line(problem)
	case area == nil:
		out.State = api.PartMeasuring
	case area.State == "" && folder.Name == podfolders.AllEmptyDirs:
		out.State, out.Detail = api.PartLimited, "too many emptyDirs to tell apart"
	default:
		out.State, out.Detail = api.PartState(area.State), area.Detail
	}
	if area != nil {
		out.SharedBytes = min(area.duplicateBytes+area.keptBytes, area.Bytes)
	}
	return out
}

// folderlessParts returns what the pods have outside their own folders, by UID: the deleted files that they hold open, and
// what they have added to hostPaths.
func (s *Split) folderlessParts(trends *Trends) map[string][]api.Part {
	parts := map[string][]api.Part{}
	for _, d := range s.disks {
		number, sums := d.Device.String(), map[trendKey]stats.Usage{}
		add := func(kind api.PartKind, uid, name string, used stats.Usage) {
			if key := (trendKey{device: d.Device, of: string(kind), uid: uid, name: name}); s.ownerMap.podOwners[uid] != nil {
				sums[key] = plus(sums[key], used)
			}
		}
		for _, file := range d.Deleted {
			add(api.PartDeletedOpen, file.Owner, number, file.Usage)
		}
		// A pod with too many open files to follow gets the part even if it is empty, so that its state shows.
		for _, uid := range d.Crowded {
			add(api.PartDeletedOpen, uid, number, stats.Usage{Time: d.Used.Time})
		}
		for key, grown := range d.hostPathGrowth(trends) {
			add(api.PartHostPath, key.uid, key.name, grown)
		}
		byName := func(a, b trendKey) int { return cmp.Or(cmp.Compare(a.of, b.of), cmp.Compare(a.name, b.name)) }
		for _, key := range slices.SortedFunc(maps.Keys(sums), byName) {
			part := api.Part{Kind: api.PartKind(key.of), Name: key.name, DeviceNumber: number}
			if part.Kind == api.PartDeletedOpen && slices.Contains(d.Crowded, key.uid) {
				part.State, part.Detail = api.PartLimited, "too many open files to follow them all"
			}
			trends.observe(key, sums[key]).fill(&part)
			parts[key.uid] = append(parts[key.uid], part)
		}
	}
	return parts
}

// memoryParts returns a pod's emptyDirs in memory. The limit of each is its sizeLimit or the size of its tmpfs, whichever is less.
func memoryParts(p *pod, samples map[string]podfolders.MemorySample, trends *Trends) (parts []api.Part) {
	for _, volume := range p.Memory {
		if sample, measured := samples[volume.Path]; measured {
			sizeLimit := ptr.Deref(p.spec.limits[partName{api.PartEmptyDir, volume.Name}], sample.Capacity)
			part := api.Part{Kind: api.PartMemory, Name: volume.Name, Path: volume.Path, LimitBytes: new(min(sizeLimit, sample.Capacity))}
			trends.observe(trendKey{path: volume.Path}, sample.Usage).fill(&part)
			part.LimitUsedBytes = part.UsedBytes
			parts = append(parts, part)
		}
	}
	return parts
}

// partSum adds parts up. A part whose rate is not known yet adds nothing to the rate.
type partSum struct {
	stats.Usage
	bytesPerSecond, inodesPerSecond float64
	// unknown is true if any part has no size, and rated if any has a rate.
	unknown, rated bool
}

func (s *partSum) add(part api.Part) {
	if part.UsedBytes == nil {
		s.unknown = true
		return
	}
	s.Usage = plus(s.Usage, stats.Usage{Time: part.Time, Bytes: *part.UsedBytes, Inodes: *part.InodesUsed})
	if part.BytesPerSecond != nil {
		s.bytesPerSecond += *part.BytesPerSecond
		s.inodesPerSecond += *part.InodesPerSecond
		s.rated = true
	}
}

// addFreed adds only what deleting a part's pod would free. That leaves out growth in a hostPath, which outlives the
// pod, and bytes that are shared with another owner.
func (s *partSum) addFreed(part api.Part) {
	if part.Kind != api.PartHostPath {
		s.add(part)
		s.Bytes -= part.SharedBytes
	}
}

// addUp fills in a pod's sums. checkedAt is the time of its oldest folder, or of the search that found none.
func addUp(p *api.Pod, unlisted []api.Part, checkedAt time.Time) {
	total := &partSum{Usage: stats.Usage{Time: checkedAt}}
	for _, part := range slices.Concat(p.Parts, unlisted) {
		total.addFreed(part)
	}
	if total.unknown {
		return
	}
	p.Time, p.UsedBytes, p.InodesUsed = total.Time, &total.Bytes, &total.Inodes
	if total.rated {
		p.BytesPerSecond, p.InodesPerSecond = &total.bytesPerSecond, &total.inodesPerSecond
	}
}
