// Package account keeps an account of each disk: what its folders hold, at a cost that depends on how much changes and not on
// how much exists. It knows nothing of Kubernetes. A Plan says which folders matter, and a Snapshot gives their sizes.
//
// # What is kept
//
// The account is a tree of folders (folder.go). Each has the sum of its own files (contents.go). Files are remembered one by
// one only if they are large, share their blocks (shared.go, clones.go), or lie in a folder that is changing. A small subtree
// that is at rest is folded into one sum (fold.go).
//
// The plan's marks cut that tree into areas (area.go). An area is the unit of everything else: it has one size, one timestamp,
// its own queue of work and its own share of the CPU. So a large or busy area delays only itself.
//
// # One write, from the kernel to a snapshot
//
// One goroutine works on each disk, in passes (pass.go). A pass does this:
//
//  1. It learns where something has changed. fanotify names the files that were created, closed, moved or deleted (listener.go).
//     A write to a file that stays open brings no event, so such files are polled (writers.go). Both leave a note on the file's
//     folder (changes.go).
//  2. It works through the areas' queues, the least served first (work.go). A job looks at the noted names, or lists the whole
//     folder (job.go).
//  3. It checks that what it has counted adds up to what statfs shows (check.go). The difference is called the
//     remainder, and timestamps advance only while that stands still.
//  4. It publishes a Snapshot (publish.go).
//
// If the numbers do not add up, something has changed unseen. The pass then looks for more open files. If that finds nothing, the
// areas are read again from end to end, which is called a survey (survey.go). A survey is also how an area is first measured,
// and how it is measured again and again where fanotify cannot be used.
//
// "One write, from the kernel to /metrics" in docs/design.md follows a write through these steps and on to the report, with
// the file and the function of each.
//
// Between passes the goroutine sleeps. It wakes when somebody asks for the numbers, when many events have come, or when work
// that had to wait is due.
//
// Paths in this package start at the root of their filesystem, as package fspath describes.
package account
