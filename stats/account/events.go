package account

import (
	"errors"
	"time"

	"github.com/plimsoll-io/plimsoll/internal/linux/dirfd"
	"github.com/plimsoll-io/plimsoll/stats/account/internal/notify"
)

// This file starts fanotify on a disk, and tries again if that fails. listener.go reads the events. Without them, the
// size of an area (a subtree that is measured as one) can only be found by surveys, which read all its folders again
// and again.

// retryAfter is the pause before something that has failed for a passing reason, such as a lack of descriptors, is tried again.
const retryAfter = 2 * time.Second

// events is what the account knows of its fanotify events: whether it gets them, and whether it has got them all.
type events struct {
	// listener is nil without fanotify. err then says why, and unless that is for good, it is tried again at retryAt.
	listener *listener
	err      error
	retryAt  time.Time
	// lostAt is the start of the last pass that learnt of lost events.
	lostAt    time.Time
	overflows int64
	// muted has the folders whose events are turned off, and until when.
	muted    map[*folder]time.Time
	overlays overlayEvents
}

// isPermanent reports whether an error of fanotify would come again at any later try.
func isPermanent(err error) bool {
	_, unsupported := errors.AsType[notify.UnsupportedError](err)
	return unsupported
}

func (a *account) startListening() {
	e := &a.events
	if e.listener, e.err = a.openListener(); e.err == nil {
		// With events, timestamps wait for the scans of /proc, so urgentScanGap gives those scans more of the CPU.
		a.writers.hasEvents = true
	} else if !isPermanent(e.err) {
		e.retryAt = time.Now().Add(retryAfter)
	}
}

func (a *account) openListener() (l *listener, err error) {
	if a.options.Walk || a.limits.noEvents {
		return nil, notify.UnsupportedError("walks were asked for")
	}
	// Checking changes against statfs needs a statfs that shows every write at once.
	if fstype := a.mounts.fstype; fstype != "ext4" && fstype != "xfs" {
		return nil, notify.UnsupportedError("notification is used on ext4 and xfs, and this is " + fstype)
	}
	err = a.mounts.withAny(func(dir dirfd.Dir) error {
		l, err = listen(dir, a.options.Owner, a.wake.Ring)
		return err
	})
	return l, err
}

// canListenNow tries fanotify again if that is due, and reports whether it works. The listener is closed at once: the
// known folders lack the handles by which events name them, so the caller starts a new account.
func (a *account) canListenNow() bool {
	e := &a.events
	if e.listener != nil || isPermanent(e.err) || time.Now().Before(e.retryAt) {
		return false
	}
	l, err := a.openListener()
	l.close()
	e.err, e.retryAt = err, time.Now().Add(retryAfter)
	return err == nil
}

// getsNoEvents reports whether only surveys can tell an area's size: the disk has no fanotify, or the area is the upper
// layer of an overlay that cannot be watched (overlays.go).
func (a *account) getsNoEvents(area *area) bool {
	return a.events.listener == nil || len(a.events.overlays.unwatched) > 0 && a.events.overlays.unwatched[area.path] != nil
}

// hasLostEvents reports whether events were lost that no survey of the area has made up for yet. A lost event could
// have been for any area of the disk.
func (a *account) hasLostEvents(area *area) bool {
	return area.isMeasured() && area.noEventLostUntil.Before(a.events.lostAt) && !a.getsNoEvents(area)
}
