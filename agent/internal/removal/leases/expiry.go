package leases

import (
	"slices"
	"time"

	"github.com/plimsoll-io/plimsoll/agent/api"
)

// This file decides whether one node's lease has expired. Policy.Judge (leases.go) makes the cluster's verdict of
// those.

// Lease is the latest renewal of one node's lease.
type Lease struct {
	Node string
	// Stamp is the time of the last renewal by the node's clock, which may be wrong.
	Stamp time.Time
	// Seen is when this Stamp was first seen, by the observer's clock.
	Seen time.Time
}

// Status is a lease's state, and when it expired if it has.
type Status struct {
	// State is empty while it is too early to tell.
	State   api.LeaseState
	Expired time.Time
}

// ByStamp judges a lease by its stamp alone. That trusts the node's clock, and is all that can be
// done without watching.
func (p Policy) ByStamp(lease *Lease, now time.Time) Status { return p.statusAt(lease.Stamp, now) }

func (p Policy) statusAt(renewed, now time.Time) Status {
	if end := renewed.Add(p.Expiry); !now.Before(end) {
		return Status{State: api.LeaseExpired, Expired: end}
	}
	return Status{State: api.LeaseFresh}
}

// Contact is an unbroken span in which the observer would have seen every renewal.
type Contact struct{ From, To time.Time }

// ByWatch judges a lease by how long it was watched and did not renew. before is its last Status
// under the same stamp, if it had one.
//
// Only time within contact counts. So an observer that is cut off sees nothing expire, and after an
// outage of the API server the kubelets, which could not renew either, get a whole Expiry to do so.
func (p Policy) ByWatch(lease *Lease, before Status, contact Contact) Status {
	if before.State == api.LeaseExpired {
		// Only a renewal revives a lease. A new span of contact must neither do so nor move the time of expiry.
		return before
	}
	if lease.Seen.After(contact.From) {
		// The observer saw this renewal happen, so its own clock can time it.
		return p.statusAt(lease.Seen, contact.To)
	}
	// The last renewal was before the contact began, and so could not be timed.
	if contact.To.Sub(contact.From) >= p.Expiry {
		// It has been watched for a whole Expiry since, so it has expired. A restarted observer has only just Seen it,
		// and would protect the node for another ProtectTimeout. So the Stamp dates it, if that is earlier.
		renewed := slices.MinFunc([]time.Time{lease.Seen, lease.Stamp}, time.Time.Compare)
		return Status{State: api.LeaseExpired, Expired: renewed.Add(p.Expiry)}
	}
	if p.ByStamp(lease, contact.To).State == api.LeaseExpired {
		// It is too early to tell whether the node is dead or its clock is slow.
		return Status{}
	}
	return Status{State: api.LeaseFresh}
}
