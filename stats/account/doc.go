// Package account keeps an account of each disk: what its folders hold, at a cost that depends on how much changes and not on
// how much exists. It knows nothing of Kubernetes. A Plan says which folders matter, and a Snapshot gives their sizes.
//
// # What is kept
//
// The account is a tree of folders (folder.go). Each has the sum of its own files (contents.go). Files are remembered one by
// one only if they are large, share their blocks (shared.go, links.go, clones.go), or lie in a folder that is changing.
// A small subtree that is at rest is folded into one sum (fold.go).
//
// The plan's marks cut that tree into areas (area.go). An area is the unit of everything else: it has one size, one timestamp,
// its own queue of work and its own share of the CPU. So a large or busy area delays only itself.
//
// # One write, from the kernel to a snapshot
//
// One goroutine works on each disk, in passes (disk.go, pass.go). A pass does this:
//
//  1. It learns where something has changed. fanotify names the files that were created, closed, moved or deleted (listener.go).
//     A write to a file that stays open brings no event, so such files are polled (writers.go). Both leave a note on the file's
//     folder (changes.go).
//  2. It works through the areas' queues, first any that is overdue and then the least served (work.go). A job looks at
//     the noted names, or lists the whole folder (job.go).
//  3. It checks that what it has counted adds up to what statfs shows (check.go). The difference is called the
//     remainder, and timestamps advance only while that stands still.
//  4. It publishes a Snapshot (publish.go).
//
// If the numbers do not add up, something has changed unseen. The pass then looks for more open files (looks.go). If
// that finds nothing, the areas are read again from end to end, which is called a survey (survey.go, schedule.go). A
// survey is also how an area is first measured, and how it is measured again and again where fanotify cannot be used.
// So there are two ways to read folders: a listing is of one folder, and a survey of a whole area. An audit is a slow
// survey that nothing has called for, and to walk an area is to survey it again and again.
//
// "One write, from the kernel to /metrics" in agent/doc.go follows a write through these steps and on to the report, with
// the file and the function of each.
//
// Between passes the goroutine sleeps. It wakes when somebody asks for the numbers, when many events have come, or when work
// that had to wait is due.
//
// Paths in this package start at the root of their filesystem, as package fspath describes.
//
// # The first reading, and the audit
//
// Folders are read through a detached copy of the mount, which shows what lies beneath mount points and leads into no
// other filesystem. No file's content is read, and the areas with Priority (the pods') go first. A folder that is moved
// is not read again. A slow audit reads every folder anew, and a file that it finds to be changing is polled from then
// on. limits.go has the share of the CPU for each kind of work, and the bounds on memory.
//
// # What a timestamp does not cover
//
// Some changes bring no event and show no open file: a write through io_uring or a memory map, or a truncation by path.
// They move the remainder, so timestamps stop until the change is found. There are three exceptions:
//
//   - Two unseen changes can cancel each other, and then wait for the audit. Say a pod writes 6 MiB through a memory
//     map just as the host's deleted files give back 6 MiB: the remainder ends where it began. A write can also be
//     cancelled by space that is counted twice for a while, as that of reflinked or hard-linked files can be.
//   - XFS sets space aside for data that has yet to reach the disk, and the check allows for that. A hidden write that
//     is no larger than this reserve can pass for it.
//   - A deleted file that only a memory map holds is in no area.
//
// # When events are too many
//
// A filesystem has one queue of 16,384 events, which is emptied every 125 ms, or every 10 ms while it is busy. One pod
// can thus overflow it with some 130,000 events a second, or 1.6 million once the queue counts as busy. The folders that
// changed meanwhile are then found by their times, which costs one stat of each. A file that was changed in place is
// found by the check, or by an audit that follows. An unbounded queue would let the pod take the agent's memory
// instead. A small folder with many more events than files has its events turned off, and is listed at each pass.
//
// # When files are too many
//
// A changing folder whose files cannot all be remembered is listed for each change. The account remembers 300,000 files
// that are linked or cloned. In an area with Priority, further ones count in full under each of their names.
//
// # Older kernels, and walking
//
// Features are tried, not inferred from the kernel's version, so backports count. If a try fails for a passing reason,
// such as a lack of descriptors, the disk is walked meanwhile. It is tried again every 2 s (retryAfter).
//
// Before Linux 6.5 a filesystem does not report the close of a file that was written through an overlay, so each
// container's overlay is watched too. Such an event keeps its file open until it is read. A frozen agent can therefore
// delay the freeing of a deleted file in a layer, until its liveness probe ends it. CRI-O's overlays cannot be seen, so
// those layers are walked.
//
// Without fanotify, whole areas are walked again and again, the growing and the small ones most often. A timestamp is
// then the start of the last walk, and growth outside the pods is seen only in files that stay open.
//
// A walk has one request under way at a time. On a slow disk it pauses for most of the time, except in the first
// measurement of a pod.
//
// # cAdvisor's walker
//
// The kubelet measures pods with cAdvisor's walker, so the same code serves here as a second opinion. It cannot be held to a
// share of the CPU, so it runs only for --usage=walk and status --verify, in a private copy of the mount. Even there, this
// package's own code reads a tree for the first time, a tree of over 100,000 inodes or with another area inside, and any
// tree before Linux 5.14.
package account
