package linux

import (
	"runtime"
	"sync"

	"golang.org/x/sys/unix"
)

// OnDisposableThread calls do on a thread that ends afterwards, so that do may change the thread's
// namespaces. Threads share their working directory, so do must unshare CLONE_FS or its mounts before it changes that.
func OnDisposableThread(do func()) {
	var thread sync.WaitGroup
	thread.Go(func() {
		// Go ends a thread whose goroutine returns without unlocking it.
		runtime.LockOSThread()
		if unix.Gettid() != unix.Getpid() {
			do()
			return
		}
		// The main thread cannot end, and /proc/self shows its namespaces. While it is locked here,
		// the second try must get another thread.
		defer runtime.UnlockOSThread()
		OnDisposableThread(do)
	})
	thread.Wait()
}
