package observer

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/plimsoll-io/plimsoll/agent/internal/removal/leases"
	"github.com/plimsoll-io/plimsoll/agent/internal/source/kube"
	"github.com/plimsoll-io/plimsoll/internal/apiclient"
	"github.com/plimsoll-io/plimsoll/internal/text"
)

// contact tracks the span of time in which the observer's copy of the leases is known to have been up to date.
//
// The watch alone cannot tell: it is as quiet when the observer is cut off as when every node has died. So each event
// of the watch confirms the contact, and while there is none, probe asks the API server directly. With a maxGap of 10
// s, confirmations at 0, 8 and 15 s make the span 0 to 15 s. If the next comes at 30 s, a new span begins there.
type contact struct {
	// maxGap is the longest time between confirmations that does not end the span.
	maxGap time.Duration

	mu   sync.Mutex
	span leases.Contact
}

// confirm notes that the copy of the leases was up to date at some time.
func (c *contact) confirm(at time.Time) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if at.Sub(c.span.To) > c.maxGap {
		c.span.From = at
	}
	if at.After(c.span.To) {
		c.span.To = at
	}
}

// current returns the span of contact, with an error if it has ended.
func (c *contact) current(now time.Time) (leases.Contact, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if now.Sub(c.span.To) > c.maxGap {
		return c.span, fmt.Errorf("nothing heard from the API server for over %s", text.Duration(c.maxGap))
	}
	return c.span, nil
}

// probe confirms contact while the watch is quiet, until ctx ends.
func (c *contact) probe(ctx context.Context, client apiclient.Objects[*coordinationv1.Lease, *coordinationv1.LeaseList], copies *kube.Feed[leases.Lease]) {
	// Several probes fit in maxGap, so that one that fails does not end the span.
	interval := c.maxGap / 10
	wait.UntilWithContext(ctx, func(ctx context.Context) {
		started := time.Now()
		if span, _ := c.current(started); started.Sub(span.To) < interval/2 {
			return // The watch has just confirmed the contact.
		}
		list, err := copies.Items()
		if err != nil {
			return
		}
		ctx, cancel := context.WithTimeout(ctx, c.maxGap)
		defer cancel()
		if upToDate(ctx, client, list) {
			c.confirm(started)
		}
	}, interval)
}

// upToDate reads the lease that renewed last. If it differs from its copy, the watch has stalled. The
// request is a list, because the observer has no right to get.
func upToDate(ctx context.Context, client apiclient.Objects[*coordinationv1.Lease, *coordinationv1.LeaseList], copies []*leases.Lease) bool {
	if len(copies) == 0 {
		page, err := client.List(ctx, metav1.ListOptions{Limit: 1})
		return err == nil && len(page.Items) == 0
	}
	latest := slices.MaxFunc(copies, func(a, b *leases.Lease) int { return a.Stamp.Compare(b.Stamp) })
	page, err := client.List(ctx, metav1.ListOptions{FieldSelector: fields.OneTermEqualSelector("metadata.name", latest.Node).String()})
	return err == nil && slices.ContainsFunc(page.Items, func(lease coordinationv1.Lease) bool {
		return lease.Name == latest.Node && stampOf(&lease).Equal(latest.Stamp)
	})
}
