package account

import (
	"errors"
	"maps"
	"path"
	"strings"
	"time"

	"github.com/plimsoll-io/plimsoll/internal/linux/dirfd"
	"github.com/plimsoll-io/plimsoll/stats"
)

// A container writes through an overlay, whose upper folder is on the disk. Before Linux 6.5, the disk's fanotify gets
// no event when such a file is closed. Each overlay then needs a watch of its own, and each file that is closed in it
// is looked at again in the upper folder.
//
// An upper folder is an area: a subtree with its own size and timestamp. If its overlay cannot be watched, the area is
// measured by surveys, which read all its folders.

var errOverlayHidden = errors.New("a writable layer is mounted where the agent cannot watch it, which matters before Linux 6.5")

type overlayEvents struct {
	// probeErr is nil if the kernel reports closes through overlays. It is known once probedAt is set.
	probeErr error
	probedAt time.Time
	// watched has the overlays that have a watch. unwatched says, by upper folder, why each of the others has none.
	watched   map[stats.Device]Overlay
	unwatched map[string]error
	// triedAt is the last try to start the watches.
	triedAt time.Time
}

// watchOverlays starts a watch on each overlay of the plan that needs one. It does so when the plan has changed, and
// every retryAfter while some watch has failed.
func (a *account) watchOverlays(planChanged bool) {
	o, planned := &a.events.overlays, a.planInUse.Overlays
	isRetryDue := len(o.unwatched) > 0 && a.now.Sub(o.triedAt) >= retryAfter
	if a.events.listener == nil || !planChanged && !isRetryDue {
		return
	}
	probesAgain := o.probeErr != nil && !isPermanent(o.probeErr) && isRetryDue
	if len(planned) > 0 && (o.probedAt.IsZero() || probesAgain) {
		o.probeErr, o.probedAt = a.limits.probeOverlays(), a.now
	}
	maps.DeleteFunc(o.watched, func(device stats.Device, was Overlay) bool { return planned[device] != was })
	wasUnwatched := o.unwatched
	o.unwatched, o.triedAt = map[string]error{}, a.now
	for device, overlay := range planned {
		if _, isWatched := o.watched[device]; isWatched || o.probeErr == nil {
			continue
		}
		if err := a.watchOverlay(device, overlay); err != nil {
			o.unwatched[overlay.Upper] = err
			continue
		}
		if o.watched == nil {
			o.watched = map[stats.Device]Overlay{}
		}
		o.watched[device] = overlay
		a.requireSurvey(overlay.Upper) // Files may have been closed before the watch began.
	}
	// The same goes for a layer that had no events until now, and turns out to need no watch.
	for upper := range wasUnwatched {
		if o.unwatched[upper] == nil {
			a.requireSurvey(upper)
		}
	}
}

func (a *account) watchOverlay(device stats.Device, overlay Overlay) error {
	if overlay.Point == "" {
		return errOverlayHidden
	}
	dir, err := dirfd.Open(a.options.Host.Path("/"), overlay.Point)
	if err != nil {
		return err
	}
	defer dir.Close()
	// Had the overlay just been unmounted, the watch would be on the filesystem beneath it.
	if stat, err := dir.Stat(); err != nil || stats.Device(stat.Device) != device {
		return errOverlayHidden
	}
	return a.events.listener.closes.Watch(dir)
}

// requireSurvey has the area at a path surveyed before its timestamp advances again, since it may lack a write.
func (a *account) requireSurvey(p string) {
	if f, rest := a.nearest(p); f != nil && len(rest) == 0 && f.ownArea != nil {
		f.area.checkedAt, f.area.survey = time.Time{}, nil
	}
}

func (a *account) noteOverlayCloses(in inbox) {
	watched := a.events.overlays.watched
	if in.lostCloses {
		a.events.overflows++
		for _, overlay := range watched {
			a.requireSurvey(overlay.Upper)
		}
	}
	for _, file := range in.closes {
		if overlay, found := watched[stats.Device(file.Device)]; found {
			a.noteOverlayClose(overlay, file.Path)
			continue
		}
		// A file of an overlay whose layers are on several filesystems has none of these devices. A wrong note costs only a lookup.
		for _, overlay := range watched {
			a.noteOverlayClose(overlay, file.Path)
		}
	}
}

// noteOverlayClose takes a file's path as its writer saw it. That is empty if it is too long for the kernel to tell.
func (a *account) noteOverlayClose(overlay Overlay, p string) {
	if p == "" {
		a.requireSurvey(overlay.Upper)
		return
	}
	// A container has the overlay as its root. The host reaches it by its mount point.
	if _, rest, viaHost := strings.Cut(p, overlay.Point+"/"); viaHost {
		p = rest
	}
	a.notePath(path.Join(overlay.Upper, p), change{fromEvent: true, closed: true})
}
