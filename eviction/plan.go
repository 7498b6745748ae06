package eviction

import "time"

// Decision is what a plan says to do.
type Decision string

// The decisions.
const (
	None              Decision = "None"              // Nothing needs doing yet.
	WaitForFreshStats Decision = "WaitForFreshStats" // Better numbers could change the choice.
	WaitForReclaim    Decision = "WaitForReclaim"    // Space is on its way back.
	LeaveToKubelet    Decision = "LeaveToKubelet"    // The kubelet's clean-up will free enough.
	Blocked           Decision = "Blocked"           // A pod that must go may not be evicted.
	Futile            Decision = "Futile"            // No set of pods can end the pressure.
	Reclaim           Decision = "Reclaim"           // Unused images and dead containers are removed.
	Cap               Decision = "Cap"               // A pod's writes are refused.
	Evict             Decision = "Evict"             // The first victim goes now.
)

// Plan is a decision and its reasons.
type Plan struct {
	Decision Decision `json:"decision"`
	// Reason is a clause for people. The numbers behind it are in the other fields.
	Reason string `json:"reason,omitempty"`
	// Pressure is nil when no disk is known to be under pressure.
	Pressure *Pressure `json:"pressure,omitempty"`
	// Victims is set only with Evict. The first goes now, with a grace period of Grace; the others
	// go only if a later plan still names them.
	Victims []Standing    `json:"victims,omitempty"`
	Grace   time.Duration `json:"grace,omitempty"`
	// Cap is a pod whose writes to the disk are to be refused from now on. With Evict it is the first victim.
	Cap *Standing `json:"cap,omitempty"`
	// Reclaim is true while the disk's garbage is to be removed. That can go on beside another decision.
	Reclaim bool `json:"reclaim,omitempty"`
	// Others are the plans for the other disks that are under pressure.
	Others []Plan `json:"-"`
	// Ranking holds the pods on the disk under pressure, least important first.
	Ranking []Standing `json:"-"`
	// Measure holds the UIDs of the pods whose next sample the plan waits for.
	Measure []string `json:"-"`
	// Rejected holds the samples that the freshness gate refused.
	Rejected []Rejection `json:"-"`
}

// Pressure is a disk that has crossed a line, or is about to.
type Pressure struct {
	Disk Disk `json:"disk"`
	Line Line `json:"line"`
	// Early is true while the disk is still above the line, within the margin.
	Early bool `json:"early,omitempty"`
	// Since is the time of the first sample that showed the pressure.
	Since time.Time `json:"since"`
	// Need is how much space the victims must give together. A pod gives its size, and a pod that is growing also what
	// it would have added within Settings.Horizon.
	Need int64 `json:"need,omitempty"`
	// Unowned and UnownedGrowth are what no pod's sample accounts for.
	Unowned       int64   `json:"unowned,omitempty"`
	UnownedGrowth float64 `json:"unownedGrowth,omitempty"`
}

// Verdict is why a pod goes or stays.
type Verdict string

// The verdicts. A plan that stops before it chooses leaves the pods that it could have chosen with
// NotReached.
const (
	// Chosen is a pod without which the pressure does not end.
	Chosen Verdict = "Chosen"
	// Spared is a pod whose turn came, and which the result does not need.
	Spared Verdict = "Spared"
	// NotReached is a pod whose turn did not come.
	NotReached Verdict = "NotReached"
	// Protected is a pod that is never chosen.
	Protected Verdict = "Protected"
	// Leaving is a pod that is being deleted or has finished, so that its space is on its way back. It becomes Overdue
	// if it still has files after its Pod.GoneBy.
	Leaving Verdict = "Leaving"
	Overdue Verdict = "Overdue"
	// Unmeasured is a pod whose sample the freshness gate refused.
	Unmeasured Verdict = "Unmeasured"
)

// Standing is one pod's place in a plan.
type Standing struct {
	UID  string `json:"uid"`
	Name string `json:"name"`
	// Size, Growth and Time are the pod's sample on the disk under pressure.
	Size    int64     `json:"size"`
	Growth  float64   `json:"growth"`
	Time    time.Time `json:"time,omitzero"`
	Verdict Verdict   `json:"verdict"`

	pod *Pod
	// lasting is what the pod has added to hostPaths and local volumes, which its eviction would not free, and
	// lastingGrowth is how fast it adds there. Growth includes lastingGrowth, but Size does not include lasting.
	lasting       int64
	lastingGrowth float64
	// These are AddedBytes (or AddedInodes), UnseenBytes, Cappable and Writing of the pod's Usage (facts.go).
	added, unseen     int64
	cappable, writing bool
	// stopsIn is how long a pod that is leaving has yet to run. It is negative once that time has passed.
	stopsIn time.Duration
}

// Rejection is a sample that was missing, stale, out of order, or begun before the last victim's
// space was freed.
type Rejection struct {
	Device string
	// UID is empty for the filesystem's own sample.
	UID  string
	Time time.Time
}

// Standings returns each pod's numbers on a disk, as the facts have them and with no verdict.
func (f *Facts) Standings(d Disk) (standings []Standing) {
	for i := range f.Pods {
		if s, present := f.Pods[i].on(&d); present {
			standings = append(standings, s)
		}
	}
	return standings
}
