package agent

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/plimsoll-io/plimsoll/agent/internal/disk/unused"
	"github.com/plimsoll-io/plimsoll/internal/fspath"
	"github.com/plimsoll-io/plimsoll/stats"
)

// Unused returns nil if the kernel shows that nothing uses any of some folders now, and otherwise an error that says
// what does or may. It changes nothing. The commands that Plimsoll prints for deleting a folder run this check first,
// since they may be pasted much later.
//
// With hidden, each path is a mount point, and the folder to check is the one beneath the mount. lastChange is the
// folder's last change when the command was printed. A later change counts as a use, unless lastChange is zero.
func Unused(ctx context.Context, c Config, paths []string, hidden bool, lastChange time.Time) error {
	table, err := stats.ReadTable(c.host())
	if err != nil {
		return err
	}
	var folders []unused.Folder
	for _, name := range paths {
		folders = append(folders, unused.Folder{Path: fspath.Resolve(c.host(), table, absolute(name)), Hidden: hidden})
	}
	checker := unused.Checker{Host: c.host()}
	verdicts := checker.Check(ctx, folders)
	for _, folder := range folders {
		verdict := verdicts[folder]
		objection := verdict.Objection()
		if objection == "" && !lastChange.IsZero() && verdict.LastChange.After(lastChange) {
			objection = "it has changed since this command was printed"
		}
		if objection != "" {
			err = errors.Join(err, fmt.Errorf("keep %s: %s", folder.Path, objection))
		}
	}
	return err
}
