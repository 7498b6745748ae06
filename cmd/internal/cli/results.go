package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/plimsoll-io/plimsoll/agent/api"
	"github.com/plimsoll-io/plimsoll/cmd/internal/render"
	"github.com/plimsoll-io/plimsoll/internal/text"
)

// This file prints the results of du and history. Both programs use it, so that the kubectl plugin prints the same as
// the command on the node.

// WalkFunc walks a pod, a claim or a path.
type WalkFunc func(ctx context.Context, name string, progress func(api.Contents)) (api.Contents, error)

// contentsResult and ledgerResult are the JSON that du prints with a name and without one.
type contentsResult struct {
	Version int `json:"version"`
	api.Contents
}

type ledgerResult struct {
	Version int        `json:"version"`
	Node    string     `json:"node"`
	Time    time.Time  `json:"time"`
	Disks   []api.Disk `json:"disks"`
}

// ShowContents is du with a name. A name can stand for several trees of files, such as a pod's emptyDirs and logs. If
// none of them could be walked, it fails with the problem of each.
func ShowContents(cmd *cobra.Command, as Format, order render.Order, walk WalkFunc, name string) error {
	progress := NewProgressLine(cmd.ErrOrStderr())
	contents, err := walk(cmd.Context(), name, func(sofar api.Contents) { progress.Show(render.Progress(sofar, time.Now())) })
	progress.Erase()
	if err == nil && !slices.ContainsFunc(contents.Trees, func(t api.Tree) bool { return t.Problem == "" }) {
		for _, tree := range contents.Trees {
			err = errors.Join(err, fmt.Errorf("%s: %s", tree.Name, tree.Problem))
		}
	}
	if err != nil {
		return err
	}
	return WriteResult(cmd, as, contentsResult{api.ReportVersion, contents}, render.Contents(contents, order, time.Now(), as.Width()))
}

// ShowLedger is du with no name. now is by the node's clock.
func ShowLedger(cmd *cobra.Command, as Format, order render.Order, report *api.Report, now time.Time) error {
	result := ledgerResult{api.ReportVersion, report.Node, report.Time, report.Disks}
	return WriteResult(cmd, as, result, render.Ledger(report, order, now, as.Width()))
}

// Historian has a node's incidents.
type Historian interface {
	History(ctx context.Context) (api.History, error)
	Incident(ctx context.Context, id string) (api.Incident, error)
}

// ShowHistory lists the incidents, or shows the one that has an ID. It fails if it has none to list because none could be read.
func ShowHistory(ctx context.Context, cmd *cobra.Command, as Format, from Historian, id string) error {
	if id != "" {
		incident, err := readIncident(ctx, cmd, from, id)
		if err != nil {
			return err
		}
		return WriteResult(cmd, as, incident, render.Incident(incident, time.Now(), as.Width()))
	}
	history, err := from.History(ctx)
	if err == nil {
		err = WriteResult(cmd, as, history, render.History(history, time.Now(), as.Width()))
	}
	if err == nil && len(history.Incidents) == 0 && history.Unread != "" {
		// The page has said why the history is unreadable, so only the exit code is left to set.
		return ExitError{Code: ExitFailure}
	}
	return err
}

// readIncident returns one incident. It warns on standard error if part of the history is unreadable, because that part
// may hold this incident's end, or a later incident that "last" should have meant.
func readIncident(ctx context.Context, cmd *cobra.Command, from Historian, id string) (api.Incident, error) {
	incident, err := from.Incident(ctx, id)
	if err != nil {
		return incident, err
	}
	if history, _ := from.History(ctx); history.Unread != "" {
		cmd.PrintErrln("Not all of the history could be read:", text.Line(history.Unread)+".")
	}
	return incident, nil
}
