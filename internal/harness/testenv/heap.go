package testenv

import "runtime"

// LiveHeap returns the bytes of the heap that outlast a collection. A test that compares two readings must not be parallel.
func LiveHeap() int {
	var memory runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&memory)
	return int(memory.HeapAlloc)
}
