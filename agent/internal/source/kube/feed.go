package kube

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"

	"github.com/plimsoll-io/plimsoll/internal/beat"
)

const (
	// pageSize bounds how many whole objects are in memory at once, and pageTimeout the wait for them.
	pageSize, pageTimeout = 500, time.Minute
	// A watch is renewed after one to two times watchRenewal, so that a silently stalled one does not last.
	watchRenewal = 5 * time.Minute
	// A watch that ends sooner than shortestWatch has failed: client-go reports a dropped
	// connection as a watch with no events.
	shortestWatch = time.Second
	// A feed that has worked for resetBackoffAfter starts again from the shortest delay when it fails.
	resetBackoffAfter = time.Minute
)

// ErrNoAnswerYet is a Feed's error until its first list has ended and its first watch has begun.
var ErrNoAnswerYet = errors.New("no answer from the API server yet")

// Backoff returns delays that double from first to longest. Each is up to half as long again, at
// random, so that many nodes do not retry in step.
func Backoff(first, longest time.Duration) wait.Backoff {
	return wait.Backoff{Duration: first, Cap: longest, Factor: 2, Jitter: 0.5, Steps: math.MaxInt}
}

// ListWatcher is a typed client-go client whose lists have the type L.
type ListWatcher[L runtime.Object] interface {
	List(context.Context, metav1.ListOptions) (L, error)
	Watch(context.Context, metav1.ListOptions) (watch.Interface, error)
}

// FeedOptions are a Feed's optional settings.
type FeedOptions struct {
	FieldSelector string
	// OnEveryNode spares the API server when each node runs the feed: it retries more slowly, and
	// lists from the server's cache. An up-to-date list of one node's pods can read every pod in etcd.
	OnEveryNode bool
	// Changed is called after each change of the items or the error. It must not block.
	Changed func()
}

// Where returns the options for only those objects in which a field has a value.
func (o FeedOptions) Where(field, value string) FeedOptions {
	o.FieldSelector = fields.OneTermEqualSelector(field, value).String()
	return o
}

// Feed lists and watches the objects of one kind, and keeps a T for each. Unlike client-go's reflector
// it reports every failure, and turns each page of a list into Ts before it asks for the next.
type Feed[T any] struct {
	kind      string
	options   FeedOptions
	list      func(context.Context, metav1.ListOptions) (runtime.Object, error)
	watch     func(context.Context, metav1.ListOptions) (watch.Interface, error)
	summarize func(runtime.Object) (cache.ObjectName, *T, error)
	// version is the resource version that the items have reached. It is "0" before the first list, and "" after the
	// server has refused a version. Only Run's goroutine uses it.
	version string

	// Only Run's goroutine writes these, so it may read them without the lock.
	mu     sync.Mutex
	items  map[cache.ObjectName]*T
	err    error
	listed time.Time
}

// NewFeed returns a Feed whose errors call the objects kind. summarize is given each object and its
// previous summary, if any, and returns nil to leave the object out.
func NewFeed[T any, O metav1.Object, L runtime.Object](kind string, client ListWatcher[L], summarize func(object O, previous *T) *T, options FeedOptions) *Feed[T] {
	// To the API server, version 0 means whatever its cache has.
	f := &Feed[T]{kind: kind, options: options, version: "0", err: ErrNoAnswerYet, watch: client.Watch}
	f.list = func(ctx context.Context, o metav1.ListOptions) (runtime.Object, error) { return client.List(ctx, o) }
	f.summarize = func(object runtime.Object) (cache.ObjectName, *T, error) {
		typed, ok := object.(O)
		if !ok {
			return cache.ObjectName{}, nil, fmt.Errorf("the API server sent a %T", object)
		}
		name := cache.MetaObjectToName(typed)
		return name, summarize(typed, f.items[name]), nil
	}
	return f
}

// Stateless adapts, for NewFeed, a function that has no use for the previous summary.
func Stateless[O, T any](summarize func(O) *T) func(O, *T) *T {
	return func(object O, _ *T) *T { return summarize(object) }
}

// Items returns the objects in no order. With an error they are the last that were known.
func (f *Feed[T]) Items() ([]*T, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	return slices.AppendSeq(make([]*T, 0, len(f.items)), maps.Values(f.items)), f.err
}

// Only is Items for a feed that selects one object by name. It returns nil if there is none.
func (f *Feed[T]) Only() (*T, error) {
	items, err := f.Items()
	if len(items) == 0 {
		return nil, err
	}
	return items[0], err
}

// Listed returns when the latest list ended. Every change since then has been applied, unless Items returns an error.
func (f *Feed[T]) Listed() time.Time {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.listed
}

// Load lists the objects once, in place of Run.
func (f *Feed[T]) Load(ctx context.Context) { f.setError(f.listAll(ctx)) }

// Run lists and watches until ctx ends. After any failure it waits, and lists again.
func (f *Feed[T]) Run(ctx context.Context) {
	initial := Backoff(250*time.Millisecond, 10*time.Second)
	if f.options.OnEveryNode {
		initial = Backoff(time.Second, 30*time.Second)
	}
	for backoff := initial; ctx.Err() == nil; {
		started := time.Now()
		err := f.listAll(ctx)
		for err == nil {
			err = f.watchOnce(ctx)
			if err != nil {
				err = fmt.Errorf("cannot watch %s: %w", f.kind, err)
			}
		}
		if ctx.Err() != nil && !errors.Is(f.err, ErrNoAnswerYet) {
			return // The feed keeps its last error. Only one that never had an answer reports how its request ended.
		}
		f.setError(err)
		if time.Since(started) > resetBackoffAfter {
			backoff = initial
		}
		beat.Sleep(ctx, backoff.Step())
	}
}

// listAll replaces the items, or leaves them as they are if any page fails.
func (f *Feed[T]) listAll(ctx context.Context) error {
	request := metav1.ListOptions{FieldSelector: f.options.FieldSelector, Limit: pageSize}
	if f.options.OnEveryNode && f.version != "" {
		// With a version and no limit the answer comes from the cache, and is no older than the items.
		request.ResourceVersion, request.Limit = f.version, 0
	}
	items := map[cache.ObjectName]*T{}
	for {
		page, err := f.listPage(ctx, request, items)
		if apierrors.IsResourceExpired(err) || apierrors.HasStatusCause(err, metav1.CauseTypeResourceVersionTooLarge) {
			// The server cannot serve that version, as after a restore of etcd, so the next list names none.
			f.version = ""
		}
		if err != nil {
			return fmt.Errorf("cannot list %s: %w", f.kind, err)
		}
		request.Continue = page.GetContinue()
		if request.Continue == "" {
			f.version = page.GetResourceVersion()
			f.change(func() { f.items, f.listed = items, time.Now() })
			return nil
		}
	}
}

func (f *Feed[T]) listPage(ctx context.Context, request metav1.ListOptions, into map[cache.ObjectName]*T) (metav1.ListInterface, error) {
	ctx, cancel := context.WithTimeout(ctx, pageTimeout)
	defer cancel()
	page, err := f.list(ctx, request)
	if err != nil {
		return nil, err
	}
	// Each object is copied out of the page, so that keeping one does not keep them all.
	err = meta.EachListItemWithAlloc(page, func(object runtime.Object) error {
		name, item, err := f.summarize(object)
		if item != nil {
			into[name] = item
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	return meta.ListAccessor(page)
}

// watchOnce applies the events of one watch request. It returns nil if the request ran out normally.
func (f *Feed[T]) watchOnce(ctx context.Context) error {
	started, duration := time.Now(), wait.Jitter(watchRenewal, 1)
	ctx, cancel := context.WithTimeout(ctx, duration+pageTimeout)
	defer cancel()
	watcher, err := f.watch(ctx, metav1.ListOptions{
		FieldSelector: f.options.FieldSelector, ResourceVersion: f.version,
		AllowWatchBookmarks: true, TimeoutSeconds: new(int64(duration.Seconds())),
	})
	if err != nil {
		return err
	}
	defer watcher.Stop()
	defer context.AfterFunc(ctx, watcher.Stop)()
	// The error is cleared here and not after the list, since only a running watch keeps the items up to date.
	if f.err != nil {
		f.setError(nil)
	}
	for event := range watcher.ResultChan() {
		if err := f.apply(event); err != nil {
			return err
		}
	}
	if time.Since(started) < shortestWatch {
		return errors.New("the API server closed the watch at once")
	}
	return ctx.Err()
}

func (f *Feed[T]) apply(event watch.Event) error {
	if event.Type == watch.Error {
		return apierrors.FromObject(event.Object)
	}
	name, item, err := f.summarize(event.Object)
	switch {
	case err != nil:
		return err
	case event.Type == watch.Bookmark: // Its object is empty but for the version.
	case item != nil && event.Type != watch.Deleted:
		f.change(func() { f.items[name] = item })
	case f.items[name] != nil:
		f.change(func() { delete(f.items, name) })
	}
	f.version, err = meta.NewAccessor().ResourceVersion(event.Object)
	return err
}

func (f *Feed[T]) setError(err error) { f.change(func() { f.err = err }) }

func (f *Feed[T]) change(apply func()) {
	f.mu.Lock()
	apply()
	f.mu.Unlock()
	if f.options.Changed != nil {
		f.options.Changed()
	}
}
