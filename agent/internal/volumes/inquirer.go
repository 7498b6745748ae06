package volumes

import (
	"context"
	"log/slog"

	"github.com/plimsoll-io/plimsoll/agent/internal/source"
	"github.com/plimsoll-io/plimsoll/agent/internal/volumes/evidence"
	"github.com/plimsoll-io/plimsoll/internal/linux"
	"github.com/plimsoll-io/plimsoll/stats"
)

// Inquirer makes one Inquiry at a time. They share an examiner, which remembers the calls that are still blocked on a hung volume,
// so that asking again and again does not cost more and more threads.
type Inquirer struct {
	host stats.Host
	// idle holds the examiner while no inquiry has it, and so serves as the lock.
	idle chan *evidence.Examiner
}

// NewInquirer returns an Inquirer for the volumes on a host.
func NewInquirer(host stats.Host) *Inquirer {
	i := &Inquirer{host, make(chan *evidence.Examiner, 1)}
	i.idle <- evidence.NewExaminer(host, linux.Kernel{})
	return i
}

// Begin waits for its turn, and reads the kubelet's folders if there are any. The caller must End the inquiry.
func (i *Inquirer) Begin(ctx context.Context, node source.Facts) (*Inquiry, error) {
	tracker := New(Options{Host: i.host, Log: slog.New(slog.DiscardHandler)})
	select {
	case tracker.examiner = <-i.idle:
		return &Inquiry{from: i, tracker: tracker, node: node, problem: tracker.refresh(node)}, nil
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

// End lets the next inquiry begin.
func (q *Inquiry) End() { q.from.idle <- q.tracker.examiner }
