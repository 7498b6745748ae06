// Package lookup fetches values in the background, for callers that must never wait for an answer.
package lookup

import (
	"context"
	"maps"
	"math"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
)

const (
	// Forever is the maximum age of a value that is fetched only once.
	Forever = time.Duration(math.MaxInt64)
	// queueLength bounds the keys that wait for a fetch. A key that finds no room is queued by a later Get.
	queueLength = 512
)

// Options configures a Cache.
type Options[K comparable, V any] struct {
	// Fetch gets one value, within Timeout. Fetches run one at a time.
	Fetch   func(context.Context, K) (V, error)
	Timeout time.Duration
	// After a failure the key waits FirstRetry, and then twice as long each time, up to LongestRetry.
	FirstRetry, LongestRetry time.Duration
	// Fetched, if set, is called after each fetch, failed or not. It must not block.
	Fetched func()
}

// Result is what is known of one key.
type Result[V any] struct {
	// Value is from the latest fetch that worked, which started at Time. Both are zero until one has.
	Value V
	Time  time.Time
	// Err is the error of the latest fetch, which ended at Tried. Tried is zero until one has ended.
	Err   error
	Tried time.Time
}

// Cache holds the latest Result of each key that has been asked for. Any goroutine may use it.
type Cache[K comparable, V any] struct {
	options Options[K, V]
	queue   chan K

	mu      sync.Mutex
	entries map[K]*entry[V]
}

type entry[V any] struct {
	Result[V]
	// asked is the time of the latest Get, which Prune goes by.
	asked time.Time
	// While Err is set, no fetch is queued before retryAt, and backoff gives the delay after the next failure.
	retryAt time.Time
	backoff wait.Backoff
	// queued is true from when the key is queued until its fetch ends.
	queued bool
}

// New returns a Cache that fetches nothing until Run is called.
func New[K comparable, V any](options Options[K, V]) *Cache[K, V] {
	return &Cache[K, V]{options: options, queue: make(chan K, queueLength), entries: map[K]*entry[V]{}}
}

// Get returns the key's latest Result at once. It also queues a fetch, if there has been none, if the
// last one ended maxAge ago, or if a failed one is due for its retry.
func (c *Cache[K, V]) Get(key K, maxAge time.Duration) Result[V] {
	c.mu.Lock()
	defer c.mu.Unlock()
	e := c.entries[key]
	if e == nil {
		e = &entry[V]{}
		c.entries[key] = e
	}
	e.asked = time.Now()
	due := e.Tried.IsZero() || e.asked.Sub(e.Tried) >= maxAge
	if e.Err != nil {
		due = !e.asked.Before(e.retryAt)
	}
	if due && !e.queued {
		select {
		case c.queue <- key:
			e.queued = true
		default:
		}
	}
	return e.Result
}

// Peek returns the key's latest Result, and neither fetches it nor counts as asking for it.
func (c *Cache[K, V]) Peek(key K) Result[V] {
	c.mu.Lock()
	defer c.mu.Unlock()
	if e := c.entries[key]; e != nil {
		return e.Result
	}
	return Result[V]{}
}

// Prune forgets the keys that nobody has asked for since a time. Of the rest, it reports whether any
// waits for a fetch, and the error of one whose latest fetch failed.
func (c *Cache[K, V]) Prune(since time.Time) (fetching bool, err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	maps.DeleteFunc(c.entries, func(_ K, e *entry[V]) bool { return !e.queued && e.asked.Before(since) })
	for _, e := range c.entries {
		fetching = fetching || e.queued
		if e.Err != nil {
			err = e.Err
		}
	}
	return fetching, err
}

// Run fetches the queued keys until ctx ends.
func (c *Cache[K, V]) Run(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case key := <-c.queue:
			c.fetch(ctx, key)
			if c.options.Fetched != nil {
				c.options.Fetched()
			}
		}
	}
}

func (c *Cache[K, V]) fetch(ctx context.Context, key K) {
	ctx, cancel := context.WithTimeout(ctx, c.options.Timeout)
	defer cancel()
	started := time.Now()
	value, err := c.options.Fetch(ctx, key)

	c.mu.Lock()
	defer c.mu.Unlock()
	e := c.entries[key]
	if e.Err == nil {
		e.backoff = wait.Backoff{Duration: c.options.FirstRetry, Factor: 2, Cap: c.options.LongestRetry, Steps: math.MaxInt}
	}
	e.queued, e.Tried, e.Err = false, time.Now(), err
	if err != nil {
		e.retryAt = e.Tried.Add(e.backoff.Step())
		return
	}
	e.Value, e.Time = value, started
}
