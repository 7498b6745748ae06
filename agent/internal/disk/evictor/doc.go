// Package evictor is all that surrounds the pure planner of package eviction. On each tick it gathers
// the planner's facts (disks.go, lines.go, pods.go, usage.go, budgets.go), and reports and records the
// plan (describe.go, episode.go, journal.go, tell.go, losses.go). In enforce mode it carries the plan out (actor.go,
// evict.go, history.go, taint.go, sweeper.go, garbage.go, reclaim.go, caps.go).
//
// # Records and Events
//
// A decision gets a log line, an Event on the Node and a record once in each episode of pressure, however often it
// comes back. Some must last first: 2 s for Futile, Blocked and a wait for samples, and 15 s for a wait for space. The
// episode's first record also lists the pods that the kubelet went on to evict. The Events on a pod and on its workload
// name no path and no other pod.
//
// # Garbage
//
// Pinned and sandbox images are spared. So are the images that a pod which has not ended names, the last dead container
// of each name in such a pod, and the dead containers of a pod that has opted out, whose logs would go with them. An
// image must be imageMinimumGCAge old, counted from when this agent first saw it.
//
// Before each removal the runtime and the API server are asked again, and nothing is removed unless both answer. If one
// is silent, or the removal hangs, the item still counts as garbage, since a pod would otherwise go in its place. One
// that the runtime refuses to remove does not count for a minute.
//
// # Evictions
//
// The actor reads the Node and its pods once more, saves the eviction, and asks the Eviction API with a UID
// precondition. An agent that is killed meanwhile thus still waits for the space. A refusal blocks the pod for 10 s,
// and counts against --eviction-limit. If the taint cannot be written, the report says so and evictions go on.
//
// Evicting a pod that its controller keeps putting back cures nothing. A replacement that can be capped is therefore
// not evicted for two hours after its predecessor. Of the others, the first replacement goes like any pod, and the next
// no sooner than 2 min later if the disk can wait. That wait doubles up to 30 min, and two hours with no eviction reset
// it.
//
// The runtime is asked to help in two cases. The kubelet ignores a shortened grace period, so the runtime stops such a
// pod's containers at its end. And if a victim's layer is still there 1.5 s after its pod has gone, the runtime removes
// the pod's exited containers, which the kubelet might leave for a minute. Their logs stay until the kubelet removes
// them.
package evictor
