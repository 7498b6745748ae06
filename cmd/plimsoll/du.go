package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/plimsoll-io/plimsoll/cmd/internal/cli"

	"github.com/spf13/cobra"

	"github.com/plimsoll-io/plimsoll/agent"
	"github.com/plimsoll-io/plimsoll/agent/api"
	"github.com/plimsoll-io/plimsoll/cmd/internal/render"
	"github.com/plimsoll-io/plimsoll/internal/text"
)

const (
	// maxRatesWait is how long du waits for the owners' growth, which is measured only after the first pass.
	maxRatesWait = 4 * time.Second
	// maxDisksWait is how long a measurement on the spot may take to find the node's disks.
	maxDisksWait = 10 * time.Second
)

func newDuCommand(o *options) *cobra.Command {
	order := render.BySize
	cmd := &cobra.Command{
		Use:   "du [NAME]",
		Short: "Show who owns each node disk's space, or the largest files of a pod, a claim or a path",
		Long: "With no name, show who owns the space of each node disk, what removing each owner would free, and how.\n" +
			"With a pod or a claim as namespace/name, a PersistentVolume, or a path that begins with / or ./, show its\n" +
			"largest files and folders, and which of them are growing. It changes nothing, and needs no agent.",
		Example: "  plimsoll du\n  plimsoll du shop/db-0\n  plimsoll du /var/log --sort inodes",
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) > 1 || slices.Contains(args, "") {
				return errors.New("give no name, or one: a pod or a claim as namespace/name, a PersistentVolume, or a path")
			}
			return nil
		},
		PreRunE: o.prepareOnNode,
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			if len(args) == 0 {
				err = o.showLedger(cmd, order)
			} else {
				err = cli.ShowContents(cmd, o.output, order, o.walk, args[0])
			}
			if err != nil && cmd.Context().Err() != nil {
				return errors.New("interrupted")
			}
			return err
		},
	}
	cli.AddSortFlag(cmd.Flags(), &order)
	cli.AddOutputFlag(cmd.Flags(), &o.output)
	return cmd
}

// walk is agent.Du on this machine.
func (o *options) walk(ctx context.Context, name string, progress func(api.Contents)) (api.Contents, error) {
	return agent.Du(ctx, o.config, name, progress)
}

// showLedger prints the ledger, which splits each node disk's used space among its owners. It takes the running
// agent's, or else measures one.
func (o *options) showLedger(cmd *cobra.Command, order render.Order) error {
	report, err := o.askAgent(cmd.Context())
	if errors.Is(err, api.ErrNoAgent) || err == nil && len(report.Disks) == 0 {
		fmt.Fprintln(cmd.ErrOrStderr(), "Measuring on the spot, because", text.Line(cmp.Or(err, errors.New("the agent's report has no ledger")).Error()))
		progress := cli.NewProgressLine(cmd.ErrOrStderr())
		report, err = o.measureLedger(cmd.Context(), progress)
		progress.Erase()
	}
	if err != nil {
		return err
	}
	return cli.ShowLedger(cmd, o.output, order, report, time.Now())
}

// measureLedger runs an agent's measuring in this process, and returns the first report in which every disk has been
// walked once and the owners' growth is known. It waits for the growth no longer than maxRatesWait.
func (o *options) measureLedger(ctx context.Context, progress *cli.ProgressLine) (*api.Report, error) {
	ctx, stop := context.WithCancelCause(ctx)
	reports, ended := make(chan *api.Report, 1), make(chan struct{})
	defer func() { <-ended }()
	defer stop(nil)
	go func() {
		defer close(ended)
		stop(agent.Watch(ctx, o.config, func(report *api.Report) {
			// A slow terminal must not hold up the measuring.
			select {
			case reports <- report:
			default:
			}
		}))
	}()
	started, lastInFirstPass := time.Now(), time.Now()
	for {
		select {
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		case report := <-reports:
			waited, found := time.Since(started), len(report.Disks) > 0
			inFirstPass := !found || slices.ContainsFunc(report.Disks, func(d api.Disk) bool { return d.Measuring })
			if inFirstPass {
				lastInFirstPass = time.Now()
			} else if !slices.ContainsFunc(report.Disks, lacksRates) || time.Since(lastInFirstPass) > maxRatesWait {
				return report, nil
			}
			if !found && waited > maxDisksWait {
				return nil, errors.New("found no disk with pods on it: check --kubelet-root and plimsoll status, or name a path")
			}
			progress.Show(render.LedgerProgress(report.Disks, waited))
		}
	}
}

func lacksRates(disk api.Disk) bool {
	return slices.ContainsFunc(disk.Owners, func(o api.Owner) bool { return o.BytesPerSecond == nil })
}
