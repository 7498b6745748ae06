package volumes

import (
	"cmp"
	"context"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/plimsoll-io/plimsoll/agent/api"
	"github.com/plimsoll-io/plimsoll/agent/internal/source"
	"github.com/plimsoll-io/plimsoll/agent/internal/source/kubelet"
	"github.com/plimsoll-io/plimsoll/agent/internal/volumes/causes"
	"github.com/plimsoll-io/plimsoll/agent/internal/volumes/evidence"
	"github.com/plimsoll-io/plimsoll/internal/fspath"
	"github.com/plimsoll-io/plimsoll/internal/text"
	"github.com/plimsoll-io/plimsoll/stats"
)

// Inquiry answers one `plimsoll why` about one volume or mount. It comes from Inquirer.Begin (inquirer.go), and is
// asked by Mount or Volume. It saves nothing and posts no Event.
//
// Its tracker is a throwaway one that has read the kubelet's folders once, and so knows the volumes' mounts but not
// their past.
type Inquiry struct {
	from    *Inquirer
	tracker *Tracker
	node    source.Facts
	// problem is why the kubelet's folders could not be read, which need not matter for a plain mount.
	problem error
}

// Mount says what would keep a mount that is not the kubelet's from being unmounted. It reports false
// if nothing is mounted at point, or if a volume is.
func (q *Inquiry) Mount(ctx context.Context, point string) (api.Volume, bool) {
	m, ok := q.node.Mounts.Containing(point)
	if !ok || m.Point != point || q.volumeAt(point) != nil {
		return api.Volume{}, false
	}
	t := q.unmanagedTarget(m)
	t.Exclusive = t.Storage.Whole()
	v := api.Volume{Phase: api.PhaseInUse, Mountpoints: []string{point}, DeviceNumber: m.Device.String()}
	v = q.withVerdict(v, q.examine(ctx, t))
	isOnMount := func(folder string) bool { return fspath.Within(point, folder) }
	if q.node.Kubelet.PID != 0 && slices.ContainsFunc(q.node.Kubelet.Folders(), isOnMount) {
		withoutRemedies(&v)
	}
	return v, true
}

// withoutRemedies is for a mount that the node runs on. The commands that would free it end the kubelet and the runtime.
func withoutRemedies(v *api.Volume) {
	v.Command, v.Risk = "", ""
	v.Remedy = "None: the node keeps its own data here, so it is meant to be busy. To see what fills it, run plimsoll du."
	for i, other := range v.Others {
		v.Others[i] = api.Finding{Cause: other.Cause, Evidence: other.Evidence}
	}
}

// Volume says why a volume cannot be released or does not arrive. If several match, as a pod's do, it chooses the
// worst.
//
// name is what the user typed: a PersistentVolume, a claim, a pod or a handle. point is the same read as a path. known
// lists the volumes and the arrivals that an agent or the API server tells of. informed is false if neither could be
// asked, and the volumes are then guessed from the kubelet's folders.
func (q *Inquiry) Volume(ctx context.Context, name, point string, known []api.Volume, informed bool) (api.Volume, error) {
	if !informed {
		known = q.fromFolders()
	}
	matches := slices.DeleteFunc(slices.Clone(known), func(v api.Volume) bool { return !q.matches(v, name, point) })
	// A stuck volume that the agent has diagnosed already needs no new examination.
	if i := slices.IndexFunc(matches, func(v api.Volume) bool { return v.Stuck && len(v.Evidence) > 0 }); i >= 0 {
		return matches[i], nil
	}
	// An arrival's volume is also listed as in use, which would say less.
	if arrivals := slices.DeleteFunc(slices.Clone(matches), func(v api.Volume) bool { return !v.Phase.Arriving() }); len(arrivals) > 0 {
		return slices.MaxFunc(arrivals, bySeverity), nil
	}
	for i, v := range matches {
		vol := q.volumeOf(v)
		if vol == nil || len(v.Evidence) > 0 {
			continue
		}
		// An inquiry has no saved state, and learns a volume's disk only from its mounts. So a release that is past its unmount is
		// not examined here, and keeps the entry that it came with.
		isPastItsUnmount := v.Pending() && v.Phase != api.PhaseUnpublish && !vol.onNode.Mounted()
		if !isPastItsUnmount {
			matches[i] = q.diagnose(ctx, v, vol, informed)
		}
	}
	matches = append(matches, q.podMounts(ctx, name)...)
	if len(matches) > 0 {
		return slices.MaxFunc(matches, bySeverity), nil
	}
	// A pod that has no volume and no mount is still found, with nothing wrong.
	for uid, pod := range evidence.PodNames(q.tracker.opts.Host, q.node) {
		if uid == name || isNameOf(pod, name) {
			return api.Volume{Pods: []string{pod}, Phase: api.PhaseInUse}, nil
		}
	}
	return api.Volume{}, q.notFound(name, informed)
}

func bySeverity(a, b api.Volume) int { return cmp.Compare(severity(a), severity(b)) }

// severity ranks a volume: a known cause counts for more than a pending release or a warning.
func severity(v api.Volume) (rank int) {
	if v.Cause != "" && v.Cause != api.CauseUnknown {
		rank += 2
	}
	if v.Pending() || len(v.Warnings) > 0 {
		rank++
	}
	return rank
}

// fromFolders lists the volumes from the kubelet's folders alone, and guesses their phases.
func (q *Inquiry) fromFolders() []api.Volume {
	var list []api.Volume
	for _, vol := range q.tracker.volumes {
		vol.phase, vol.toRelease = api.PhaseInUse, vol.onNode
		if len(vol.onNode.Publications) == 0 {
			vol.phase = api.PhaseUnstage
		}
		q.tracker.updatePods(q.node, vol)
		list = append(list, vol.entry())
	}
	return list
}

// matches reports whether v is mounted at point, or name is one of its names or its pods'.
func (q *Inquiry) matches(v api.Volume, name, point string) bool {
	names := slices.Concat([]string{v.PersistentVolume, v.Handle, v.Name()}, v.Pods)
	if v.Claim != "" {
		names = append(names, v.Namespace+"/"+v.Claim)
	}
	vol := q.volumeOf(v)
	if vol != nil {
		names = append(names, vol.onNode.PodUIDs()...)
	}
	return vol != nil && vol == q.volumeAt(point) || slices.ContainsFunc(names, func(full string) bool { return isNameOf(full, name) })
}

// isNameOf reports whether name is full, with or without its namespace: both "shop/db" and "db" name "shop/db".
func isNameOf(full, name string) bool {
	_, short, _ := strings.Cut(full, "/")
	isShortForm := name == short && !path.IsAbs(full)
	return name != "" && (name == full || isShortForm)
}

func (q *Inquiry) find(matches func(*trackedVolume) bool) *trackedVolume {
	if i := slices.IndexFunc(q.tracker.volumes, matches); i >= 0 {
		return q.tracker.volumes[i]
	}
	return nil
}

// volumeAt returns the volume that is staged, published or mounted at point.
func (q *Inquiry) volumeAt(point string) *trackedVolume {
	if point == "" {
		return nil
	}
	return q.find(func(vol *trackedVolume) bool {
		return vol.onNode.Staging.Path == point || slices.Contains(vol.onNode.Mountpoints(), point) ||
			slices.ContainsFunc(vol.onNode.Publications, func(p kubelet.Publication) bool { return p.Path == point })
	})
}

// volumeOf returns the volume on the node that a report's entry describes, or nil.
func (q *Inquiry) volumeOf(v api.Volume) *trackedVolume {
	if len(v.Mountpoints) > 0 {
		return q.volumeAt(v.Mountpoints[0])
	}
	return q.find(func(vol *trackedVolume) bool {
		sameHandle := v.Handle != "" && vol.Driver == v.Driver && vol.Handle == v.Handle
		samePV := vol.PV != "" && vol.PV == v.PersistentVolume
		return sameHandle || samePV
	})
}

// diagnose examines a volume for which no cause is known yet.
func (q *Inquiry) diagnose(ctx context.Context, v api.Volume, vol *trackedVolume, informed bool) api.Volume {
	vol.PV, vol.Driver, vol.Handle = cmp.Or(vol.PV, v.PersistentVolume), cmp.Or(vol.Driver, v.Driver), cmp.Or(vol.Handle, v.Handle)
	t := evidence.Target{Volume: vol.withNames(vol.onNode), Storage: vol.Storage, Exclusive: vol.exclusive(), Pods: vol.onNode.PodUIDs(), Phase: v.Phase}
	if v.Phase == api.PhaseUnpublish && len(v.Pods) < len(t.Pods) {
		// Other pods keep the volume, and what they do with it is no obstacle.
		names := evidence.PodNames(q.tracker.opts.Host, q.node)
		t.Volume.Publications = slices.DeleteFunc(slices.Clone(vol.onNode.Publications), func(p kubelet.Publication) bool {
			return !slices.Contains(v.Pods, names[p.PodUID])
		})
		t.Volume.Staging, t.Exclusive, t.Pods = kubelet.Place{}, false, t.Volume.PodUIDs()
	}
	if informed {
		return q.withVerdict(v, q.examine(ctx, t))
	}
	t.Gaps = []causes.Gap{{
		Reason: "Neither an agent nor the cluster could be asked, so the phase is a guess and the claim is not known.",
		Hides:  []api.Cause{api.CauseKubeletForgot, api.CauseDetachFailing},
	}}
	// Nothing says whether the volume's pod is ending. Somebody asks, so it is first examined as if it were. If the pod
	// turns out to have processes left, it is taken to be running after all, and is examined again as that.
	if v.Phase == api.PhaseInUse {
		t.Phase = api.PhaseUnpublish
	}
	found := q.examine(ctx, t)
	if len(found.Containers) > 0 {
		t.Phase = api.PhaseInUse
		found = q.examine(ctx, t)
	}
	v.Phase = t.Phase
	return q.withVerdict(v, found)
}

// podMounts looks at a pod's other mounts, such as its Secrets, which can keep it from ending too.
func (q *Inquiry) podMounts(ctx context.Context, name string) []api.Volume {
	var found []api.Volume
	var targets []evidence.Target
	for uid, pod := range evidence.PodNames(q.tracker.opts.Host, q.node) {
		for _, m := range q.node.Mounts.Mounts {
			// A pod's volume is mounted at volumes/PLUGIN/NAME.
			rest, within := stats.Beneath(path.Join(q.node.Kubelet.Root, "pods", uid, "volumes"), m.Point)
			isPodsVolume := within && strings.Count(rest, "/") == 2
			isAskedFor := uid == name || isNameOf(pod, name)
			if !isPodsVolume || !isAskedFor || q.volumeAt(m.Point) != nil {
				continue
			}
			targets = append(targets, q.unmanagedTarget(m, uid))
			found = append(found, api.Volume{Inline: path.Base(m.Point), Pods: []string{pod}, Phase: api.PhaseInUse, Mountpoints: []string{m.Point}})
		}
	}
	for i, e := range q.tracker.examiner.Examine(ctx, q.node, targets) {
		found[i] = q.withVerdict(found[i], e)
	}
	return found
}

// unmanagedTarget describes to the examiner a mount that is not a tracked volume, and that pods may use.
func (q *Inquiry) unmanagedTarget(m stats.Mount, pods ...string) evidence.Target {
	return evidence.Target{
		Volume:  kubelet.Volume{Staging: kubelet.Place{Path: m.Point, Mounts: []stats.Mount{m}}},
		Storage: q.tracker.examiner.Identify(m, false), Unmanaged: true, Pods: pods, Phase: api.PhaseInUse,
	}
}

func (q *Inquiry) examine(ctx context.Context, t evidence.Target) causes.Evidence {
	return q.tracker.examiner.Examine(ctx, q.node, []evidence.Target{t})[0]
}

// withVerdict returns v with the causes that e shows.
func (q *Inquiry) withVerdict(v api.Volume, e causes.Evidence) api.Volume {
	e.Asked, v.Examined = true, q.node.Now
	causes.Decide(e).Apply(&v)
	return v
}

func (q *Inquiry) notFound(name string, informed bool) error {
	switch m, ok := q.node.Mounts.Containing(name); {
	case ok && path.IsAbs(name):
		return fmt.Errorf("nothing is mounted at %s; the mount above it is %s", name, m.Point)
	case q.problem != nil:
		return fmt.Errorf("cannot look for %q: %w", name, q.problem)
	case !informed && strings.Contains(name, "/"):
		return fmt.Errorf("no pod or mount on node %s is named %q; to look for a claim, run an agent or pass --kubeconfig", text.Clean(q.node.Name), name)
	}
	return fmt.Errorf("no volume, claim, pod or mount on node %s is named %q; the status command lists the volumes", text.Clean(q.node.Name), name)
}
