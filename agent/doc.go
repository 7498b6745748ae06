// Package agent joins Plimsoll's sources into one report, whenever there is news or a reader.
//
// Each source does its I/O on goroutines of its own. The loop only hands facts over and collects
// the latest results, with a short wait for newer ones, so nothing that hangs can stop it.
//
// The log does not block either: it drops lines, and says so. Ages use the monotonic clock.
//
// # When the loop ticks
//
// Between ticks the loop takes a statfs of each node disk once a second, and up to four times a second within 1 GiB of
// the eviction line or past it. It ticks on news, for a reader, and at every beat while something is under way;
// schedule.go and pace.go have the rules.
//
// Numbers flow from the sources to the report. Four requests go the other way: to catch up before a report, to measure
// a pod again before it is evicted, to gather evidence on a folder that looks unused, and to look up a folder that is
// named like a PersistentVolume.
//
// # One write, from the kernel to /metrics
//
// A pod appends to a file in its emptyDir, on a disk that has fanotify. Steps 2 and 4 to 7 are in stats/account.
// Packages owners and ledger are in internal/disk, and server and metrics in internal/publish.
//
//  1. The emptyDir is already an area of the disk's account. addPart (owners/parts.go) marked it in the plan when the
//     pod's folders were found.
//  2. The event waits. When the pod closes the file, listener.drain (listener.go) puts the kernel's event into an
//     inbox. A file that stays open brings no event.
//  3. A scrape asks for a report. serveMetrics (server/port.go) calls awaitReport (schedule.go), which wakes the loop.
//     As for any report, agent.catchUp calls Ledger.CatchUp (ledger/ledger.go), and that calls Accounts.CatchUp
//     (stats/account/accounts.go), which wakes each disk for a pass.
//  4. The write becomes a note on its folder. noteEvents (changes.go) takes the inbox. An event from a folder that is
//     not known waits for placeEvents (unplaced.go), in the next step. An open file is found by noteWrites
//     (writers.go), through the callback that initWriters sets. Each way ends in addToWaiting (changes.go) or, for a
//     folder that is new to the account, addToRound.
//  5. The area's size changes. In work (work.go), startRounds takes the waiting folders, and stepRound runs a job on
//     each. If the folder has an index of its files from a recent change, lookAtNames (job.go) looks at the noted names
//     alone. With no index, or too many notes, the folder is listed, which ends in finishListing. Either way book
//     (area.go) updates its area.
//  6. The area's time advances, if check (check.go) finds that the sizes add up to what statfs shows, to within
//     stampTolerance. A difference can make the pass repeat steps 4 to 6 with a wider look: at the quiet open files,
//     and then at every process. That is how a write to an existing file that has just been opened is usually found.
//  7. The pass stores a snapshot, which publish (publish.go) makes.
//  8. The area becomes a part of a pod. agent.tick (loop.go) takes the snapshots with Ledger.Latest. In Ledger.Update,
//     Map.Split (owners/split.go) gives each area its owner, and Split.Pods (owners/pods.go) makes the report's Pods.
//  9. The scrape reads the report. Run (run.go) stores it, and writePods (metrics/pods.go) turns it into
//     plimsoll_pod_ephemeral_used_bytes and the pod's other series.
package agent
