// Package eviction chooses the gentlest act that keeps a disk from filling.
//
// It does no I/O and reads no clock: facts and a time go in, and a plan with its reasons comes out.
// The same facts always give the same plan, so a recorded decision can be replayed.
//
// Decide refuses the samples that are stale (gate.go), and finds whether a disk is under pressure and how long it can
// wait (pressure.go). Garbage goes at once (garbage.go). A pod goes only when waiting has to end, and for one of two reasons:
//
//  1. It is a writer that has to be stopped. The pods are ranked as the kubelet ranks them, but on where each will be at the
//     horizon (ranking.go). If those that must go hold most of the growth, the fastest is evicted or capped (writers.go, caps.go).
//  2. The kubelet would have evicted it by now, and its space is needed (space.go, patience.go).
//
// The plan then waits for the victim's space (awaited.go), and is made again.
package eviction
