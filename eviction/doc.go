// Package eviction chooses the gentlest act that keeps a disk from filling.
//
// It does no I/O and reads no clock: facts and a time go in, and a plan with its reasons comes out.
// The same facts always give the same plan, so a recorded decision can be replayed.
//
// Decide refuses the samples that are stale (gate.go), and finds whether a disk is under pressure and how long it can
// wait (pressure.go, deadline.go). Garbage goes at once (garbage.go). A pod goes only when waiting has to end, and for
// one of two reasons:
//
//  1. It is a writer that has to be stopped. The pods are ranked as the kubelet ranks them, but on where each will be at the
//     horizon (ranking.go). If those that must go hold most of the growth, the fastest is evicted or capped (writers.go, caps.go).
//  2. The kubelet would have evicted it by now, and its space is needed (kubelet.go, space.go, patience.go).
//
// The plan then waits for the victim's space (awaited.go), and is made again.
//
// # Words
//
//   - A line is the least that must stay free on a disk. A disk with less is past its line, and the shortfall is how
//     much must be freed to end that. A disk with more is ahead of its line.
//   - The backstop is the kubelet's own hard threshold. There the kubelet evicts, so it is too late for this plan.
//   - The horizon is how far ahead growth is projected: 30 minutes by default.
//   - A writer is a pod whose usage is growing, and a pod at rest is one whose usage is not.
//   - The host is everything on a disk that is no pod's, images included.
//   - A cap makes a pod's writes to one disk fail, and leaves the pod running.
//
// # Writers
//
// A pod's size at the horizon is its size now plus its growth until then. One that is within its request is taken to
// stay within it. Growth counts only once it has come to 5 s of writing, or to half of the disk's distance from its
// line, so that a moment's writing is not drawn out to half an hour. It is looked for over the last 3 s, 20 s and
// 3 min, and the fastest counts.
//
// Pods are taken in order until the disk would stay clear, or failing that until their growth would end, and each that
// is not needed is spared again. The fastest of the rest goes if together they hold half of the growth, and would reach
// the backstop within the horizon. It does not go if pods at rest would give it 65 s more in which to stop, and those
// have a lower priority or must go anyway.
//
// Waiting ends for a writer at the first of these:
//
//   - The last moment: its grace period and 3 s before the backstop, with the disk's next step counted as written.
//     Ahead of the line, a pod that has written for less than 65 s may be a burst, so only 2 s of grace are set aside
//     for it. Past the backstop there is a hurry only if the writers have added half of the shortfall.
//   - The disk has been past its line for 65 s, and the writer has been at it for as long, or has added 65 s of its
//     growth.
//   - It writes mostly to a hostPath or a local volume, and has left there half as much as the room that remains. Its
//     eviction gives none of that back, so waiting is not cheap.
//
// A pod at rest waits until Settings.MaxGrace and 6 s before the backstop.
//
// A cap costs no pod, so it waits only 5 s past the line. It lifts when the disk is above its line, and either the pod
// has shrunk or the disk has gained room for 3 s of its growth. If a capped pod grows on, the plan goes on to the next
// act.
//
// # Pods at rest
//
// Every 10 s (first after 5 s), and before it acts, the plan notes whom a kubelet with fresh numbers would take. Only
// those pods go for their space. None goes if all the pods together could not make up for the growth that no act can
// stop, nor in the place of a chosen pod that is blocked. Until the backstop is near, none goes for space that is held
// by a pull or by an image too young to remove, or that was left behind by a victim or by a pod that the kubelet would
// have stopped. What was left behind is forgotten when the disk is that far above its line again, or the agent
// restarts.
//
// # Waiting for numbers and for space
//
// A sample is refused if it is missing, too old, older than one already seen, or begun before the last victim's space
// was freed. A pod without a fresh sample is not evicted, and its growth counts as the host's. If it might rank first,
// no pod at rest goes in its place until the backstop is near.
//
// Pods wait for the removal of garbage for up to 30 s, but only until 4 s before the backstop. A victim's space counts
// as back once nine tenths of it are, and is awaited for 30 s after its grace period.
//
// # The grace period
//
// A victim gets its own grace period, at most Settings.MaxGrace and never 0. At a soft line the kubelet's
// evictionMaxPodGracePeriod raises that limit. The period is cut so that the victim is gone before the disk reaches the
// line or, once past that, the backstop. Past the line a victim that can be capped keeps its whole period. A pod that
// is leaving already, and would fill the disk in its grace period, is evicted again with a shorter one.
package eviction
