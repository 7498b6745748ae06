package writecap

import (
	"encoding/binary"
	"errors"
	"fmt"
	"runtime/debug"
	"slices"
	"time"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/btf"
	"github.com/cilium/ebpf/link"
	"golang.org/x/sys/unix"

	"github.com/plimsoll-io/plimsoll/stats"
)

const (
	// programName is what bpftool shows.
	programName = "plimsoll_cap"
	// tableName is the BPF map from a key to its expiry, in nanoseconds of the monotonic clock.
	tableName = "plimsoll_caps"
	tableSize = 1024
)

// key is a cgroup, with all beneath it, and a device on which it may not write.
type key struct{ Cgroup, Device uint64 }

// newKey packs the device's number as the kernel does in a superblock, with the major number above a minor of 20 bits.
// stat packs it differently: device 8:1 is 0x800001 here, and 0x801 there.
func newKey(cgroup uint64, device stats.Device) key {
	return key{cgroup, uint64(unix.Major(uint64(device)))<<20 | uint64(unix.Minor(uint64(device)))}
}

// filter is the programs and their table, loaded into the kernel. Only this process's file descriptors keep
// them there.
type filter struct {
	// loaded is nil after a failure to load.
	loaded *ebpf.Collection
	// keys is what the table holds. links attach the programs, and there are none while nothing is capped.
	keys  []key
	links []link.Link
}

func loadFilter() (*filter, error) {
	loaded, err := load()
	return &filter{loaded: loaded}, err
}

const needsBTF = "capping writes needs a kernel built with CONFIG_DEBUG_INFO_BTF: %w"

// load builds the programs for the running kernel, and loads them with an empty table. It attaches nothing. It keeps no
// reference to the kernel's BTF (its description of its own types), and gives back the megabytes that reading it takes.
func load() (*ebpf.Collection, error) {
	defer debug.FreeOSMemory()
	cache := btf.NewCache()
	types, err := cache.Kernel()
	if err != nil {
		return nil, fmt.Errorf(needsBTF, err)
	}
	spec := &ebpf.CollectionSpec{
		Maps: map[string]*ebpf.MapSpec{
			tableName: {Name: tableName, Type: ebpf.Hash, KeySize: uint32(binary.Size(key{})), ValueSize: 8, MaxEntries: tableSize},
		},
		Programs: map[string]*ebpf.ProgramSpec{},
	}
	layout := &layout{types: types}
	for function, instructions := range programs(layout) {
		spec.Programs[function] = &ebpf.ProgramSpec{
			Name: programName, Type: ebpf.Tracing, AttachType: ebpf.AttachModifyReturn, AttachTo: function,
			Instructions: instructions,
			// The kernel takes this kind of program only under a licence that is compatible with the GPL.
			License: "Dual BSD/GPL",
		}
	}
	if layout.err != nil {
		return nil, fmt.Errorf("this release cannot cap writes on this kernel: %w", layout.err)
	}

	// Before Linux 5.11, the BPF objects of all of root's processes count against this limit. If it cannot be
	// raised and is too low, loading fails.
	_ = unix.Setrlimit(unix.RLIMIT_MEMLOCK, &unix.Rlimit{Cur: unix.RLIM_INFINITY, Max: unix.RLIM_INFINITY})
	loaded, err := ebpf.NewCollectionWithOptions(spec, ebpf.CollectionOptions{Cache: cache})
	if errors.Is(err, unix.EPERM) {
		return nil, errors.New("the kernel does not let the agent load BPF tracing programs: " +
			"capping writes needs root in a privileged container, and a kernel that allows them")
	}
	if err != nil {
		return nil, fmt.Errorf("the kernel refused the BPF program that caps writes: %w", err)
	}
	return loaded, nil
}

// set caps exactly these keys until expiry. After an error nothing is capped.
func (f *filter) set(keys []key, expiry time.Time) (err error) {
	if len(keys) > 0 {
		err = f.apply(keys, expiry)
	}
	liftsLastCap := len(keys) == 0 && len(f.links) > 0
	mustDetach := err != nil || liftsLastCap
	if !mustDetach {
		return nil
	}
	// Before Linux 5.13 a program can be attached only once. New ones are loaded now, so that the next cap need not wait for that.
	f.close()
	f.loaded, _ = load() // If this fails, the next cap tries again and says why.
	return err
}

func (f *filter) apply(keys []key, expiry time.Time) (err error) {
	if len(keys) > tableSize {
		return fmt.Errorf("%d caps are asked for, and at most %d can be in force", len(keys), tableSize)
	}
	if f.loaded == nil {
		if f.loaded, err = load(); err != nil {
			return err
		}
	}
	if err := f.fill(keys, expiry); err != nil {
		return err
	}
	return f.attach()
}

// fill makes the table hold exactly these keys, each with expiry on the kernel's monotonic clock.
func (f *filter) fill(keys []key, expiry time.Time) error {
	table := f.loaded.Maps[tableName]
	for _, old := range f.keys {
		if !slices.Contains(keys, old) {
			// This fails only for a key that never got into the table.
			_ = table.Delete(old)
		}
	}
	f.keys = keys

	// The kernel's clock is read first, so that a pause between the two readings makes the expiry earlier, never later.
	var now unix.Timespec
	if err := unix.ClockGettime(unix.CLOCK_MONOTONIC, &now); err != nil {
		return fmt.Errorf("read the kernel's clock: %w", err)
	}
	nanoseconds := uint64(max(0, now.Nano()+time.Until(expiry).Nanoseconds()))
	for _, key := range keys {
		if err := table.Put(key, nanoseconds); err != nil {
			return fmt.Errorf("give the cap to the kernel: %w", err)
		}
	}
	return nil
}

func (f *filter) attach() error {
	if len(f.links) > 0 {
		return nil
	}
	for function, program := range f.loaded.Programs {
		attached, err := link.AttachTracing(link.TracingOptions{Program: program})
		if err != nil {
			return fmt.Errorf("the kernel refused to attach the write cap to %s: %w", function, err)
		}
		f.links = append(f.links, attached)
	}
	return nil
}

func (f *filter) close() {
	for _, attached := range f.links {
		attached.Close()
	}
	if f.loaded != nil {
		f.loaded.Close()
	}
	*f = filter{}
}
