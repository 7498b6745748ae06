package holders

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/plimsoll-io/plimsoll/agent/internal/source/kubelet"
	"github.com/plimsoll-io/plimsoll/internal/linux"
	"github.com/plimsoll-io/plimsoll/internal/linux/procfd"
)

const (
	// maxWorkers bounds the cores that a scan takes.
	maxWorkers = 4
	// stallTimeout is how long a scan waits with no progress before it gives up on its workers. Reading a
	// process's maps waits for a lock that a page fault on a hung filesystem can keep for good.
	stallTimeout = time.Second
	// maxScanTime is when a scan ends with what it has. One of 10,000 processes takes about two seconds.
	maxScanTime = 20 * time.Second
	// maxStalled is how many workers may be started in place of blocked ones. A blocked worker keeps its thread until
	// its read returns, which may be never.
	maxStalled = 16
	// bufferSize is each worker's buffer. It lists about a thousand descriptors in one call.
	bufferSize = 32 << 10
)

// Scanner scans the processes in /proc. Its zero value is ready. It remembers the processes on which
// an earlier scan is still blocked, and skips them.
type Scanner struct {
	// Kernel must not change after the first call.
	Kernel linux.Kernel

	limit    time.Duration // in place of maxScanTime, if not zero
	setUp    sync.Once
	cgroups  kubelet.Cgroups
	mu       sync.Mutex
	visiting []int // the PIDs that a worker of any scan is reading
}

// scan is the state of one call of Scan.
type scan struct {
	Query
	kernel   linux.Kernel
	ownerOf  func(cgroup []byte) (pod, unit string)
	progress atomic.Int64 // rises with each process and each descriptor
	late     atomic.Bool  // set once the time is up
	unread   atomic.Int64 // the processes that there was no time for

	// These maps are complete before the workers start.
	mounts   map[int]Mount          // by mount ID, from every namespace
	wanted   map[int]bool           // Query.Wants, by mount ID
	networks map[uint64]procfd.Task // one thread in each network namespace
	sockets  map[uint64]boundSocket // the Unix sockets that have a file, by inode

	// mu guards the fields below once the workers have started.
	mu         sync.Mutex
	done       bool
	result     Result
	unlisted   map[int]unlistedMount // the mounts that are in use and in no mount table
	namespaces map[uint64]*Namespace
}

// Scan finds the processes, other than this one, that hold what q asks for.
//
// It first lists every process's threads (threads.go) and mount namespaces (namespaces.go), so that it knows each mount
// by its ID, and the Unix sockets that have a file (sockets.go). Then workers visit the processes, to read what each
// has open (visit.go).
func (s *Scanner) Scan(ctx context.Context, q Query) (*Result, error) {
	buf := make([]byte, bufferSize)
	pids, err := procfd.Processes(s.Kernel, buf)
	if err != nil {
		return nil, fmt.Errorf("list the processes: %w", err)
	}
	pass := &scan{
		Query: q, kernel: s.Kernel, ownerOf: s.ownerOf,
		mounts: map[int]Mount{}, wanted: map[int]bool{}, networks: map[uint64]procfd.Task{}, sockets: map[uint64]boundSocket{},
		unlisted: map[int]unlistedMount{}, namespaces: map[uint64]*Namespace{},
		result: Result{PodProcesses: map[string][]int{}, FUSEDaemons: map[uint32]int{}},
	}
	defer time.AfterFunc(cmp.Or(s.limit, maxScanTime), func() { pass.late.Store(true) }).Stop()
	var processes []process
	for _, pid := range pids {
		if ctx.Err() != nil {
			return nil, ctx.Err()
		}
		if pass.outOfTime() {
			continue
		}
		if p, ok := pass.listThreads(pid, buf); ok && pid != os.Getpid() {
			processes = append(processes, p)
		}
	}
	pass.addBoundNamespaces()
	for _, ns := range pass.result.Namespaces {
		for _, m := range ns.Mounts {
			pass.mounts[m.ID], pass.wanted[m.ID] = m, q.Wants(m)
		}
	}
	pass.findBoundSockets()
	stalled := s.visitAll(ctx, pass, processes)

	pass.mu.Lock()
	defer pass.mu.Unlock()
	pass.done = true
	result := pass.result
	result.Stalled, result.Unread = stalled, int(pass.unread.Load())
	byPID := func(a, b Hold) int { return cmp.Compare(a.PID, b.PID) }
	slices.SortStableFunc(result.Holds, byPID)
	slices.SortStableFunc(result.Stranded, byPID)
	return &result, ctx.Err()
}

// outOfTime reports whether the scan must leave the process at hand, and if so counts it.
func (s *scan) outOfTime() bool {
	if !s.late.Load() {
		return false
	}
	s.unread.Add(1)
	return true
}

// visitAll visits the processes on a few goroutines, the workers, and returns how many processes it gave up on.
//
// A worker can block for good on one process. So if no worker has made progress for stallTimeout, one more is started
// for the processes that are left. If none are left, or no more may be started, the blocked ones are abandoned.
//
// When ctx ends it still waits for the visits under way, or the next scan would take those processes for stalled.
func (s *Scanner) visitAll(ctx context.Context, pass *scan, processes []process) int {
	const mostWorkers = maxWorkers + maxStalled
	var next, finished atomic.Int64 // the index of the next process to take, and how many have been visited
	total := int64(len(processes))
	workerEnded := make(chan struct{}, mostWorkers)
	work := func() {
		buf := make([]byte, bufferSize)
		for i := next.Add(1) - 1; i < total && ctx.Err() == nil; i = next.Add(1) - 1 {
			if p := processes[i]; s.startVisit(p.pid) {
				pass.visit(p, buf)
				s.endVisit(p.pid)
				finished.Add(1)
			}
			pass.progress.Add(1)
		}
		workerEnded <- struct{}{}
	}
	started := min(runtime.GOMAXPROCS(0), maxWorkers)
	for range started {
		go work()
	}
	ticker := time.NewTicker(stallTimeout)
	defer ticker.Stop()
	progressAtLastTick := int64(-1)
	for awaited := started; awaited > 0; {
		select {
		case <-workerEnded:
			awaited--
		case <-ticker.C:
			switch progress := pass.progress.Load(); {
			case progress != progressAtLastTick:
				progressAtLastTick = progress
			case next.Load() < total && started < mostWorkers && ctx.Err() == nil:
				awaited, started = awaited+1, started+1
				go work()
			default:
				awaited = 0
			}
		}
	}
	return int(total - finished.Load())
}

// startVisit reports false if an earlier scan is still blocked on the process, or on too many others.
func (s *Scanner) startVisit(pid int) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if slices.Contains(s.visiting, pid) || len(s.visiting) >= maxWorkers+maxStalled {
		return false
	}
	s.visiting = append(s.visiting, pid)
	return true
}

func (s *Scanner) endVisit(pid int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.visiting = slices.DeleteFunc(s.visiting, func(other int) bool { return other == pid })
}

// record changes the result, unless Scan has given up on this worker and returned.
func (s *scan) record(change func(*Result)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.done {
		change(&s.result)
	}
}
