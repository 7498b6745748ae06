package evidence

import (
	"encoding/binary"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/plimsoll-io/plimsoll/agent/api"
	"github.com/plimsoll-io/plimsoll/agent/internal/volumes/causes"
	"github.com/plimsoll-io/plimsoll/stats"
)

// readDisk finds out whether the volume's block device has failed, or its filesystem is frozen.
func (e *examination) readDisk() {
	if e.Storage.Disk == "" || e.Storage.kind() == stats.FUSE {
		return
	}
	disk := &e.found.Disk
	// Once the filesystem is neither mounted nor active, a disk that has gone is only one that has been detached.
	if len(e.mounts.own)+len(e.mounts.all) == 0 && !disk.Lingers {
		return
	}
	disk.Gone = e.failure()
	// The check for a freeze reads from the device, so it is left out for one that has failed or stalled.
	if disk.Gone == "" && !disk.Stalled() && e.Storage.FSType == "ext4" {
		disk.Frozen = e.ext4Frozen()
	}
}

// failure says how the disk or its filesystem has failed, if it has.
func (e *examination) failure() string {
	name := e.Storage.Disk
	// A device that is missing from /sys has gone only if /sys itself can be read.
	_, sysErr := os.Lstat(e.kernel.Sys("class/block"))
	switch state := e.disks.Attribute(name, "device/state"); {
	case e.disks.Attribute(name, "dev") == "" && sysErr == nil:
		return fmt.Sprintf("The device %s is no longer on this node.", name)
	case e.disks.Attribute(name, "size") == "0":
		return fmt.Sprintf("The device %s has shrunk to nothing.", name)
	case slices.Contains([]string{"offline", "transport-offline", "dead", "deleted"}, state):
		return fmt.Sprintf("The device %s is %s.", name, state)
	case slices.Contains(e.kernel.Ext4Options(name), "shutdown"), e.Storage.FSType == "xfs" && e.xfsShutDown():
		return fmt.Sprintf("The kernel has shut down the filesystem on %s.", name)
	case e.sampled().FaultKind == api.FaultShutDown:
		return fmt.Sprintf("The filesystem on %s has shut down, and calls on it fail with EIO.", name)
	case e.kubeletLogged(unix.EIO):
		return fmt.Sprintf("The kubelet's calls on the filesystem on %s fail with EIO.", name)
	}
	return ""
}

// xfsShutDown reads the kernel's log, the one place where XFS tells of a shutdown without being asked.
// It logs one message for a failed write to its journal, and another for all other shutdowns.
func (e *examination) xfsShutDown() bool {
	return xfsDown(e.kernel.Messages("XFS (" + e.Storage.Disk + "): "))
}

// xfsDown reports whether the kernel's messages tell of a shutdown, with no new mount after it.
func xfsDown(messages []string) (down bool) {
	for _, message := range messages {
		switch {
		case strings.Contains(message, "Shutting down filesystem"), strings.Contains(message, "has been shut down"):
			down = true
		case strings.HasPrefix(message, "Mounting "):
			down = false
		}
	}
	return down
}

// ext4Frozen reports whether the volume's ext4 is frozen. A writable ext4 keeps a flag set in its superblock, which says
// that the journal needs recovery. Only a freeze clears that flag.
func (e *examination) ext4Frozen() bool {
	// The offsets and values are from struct ext4_super_block.
	const (
		superblock                = 1024
		magicAt, magic            = 0x38, 0xef53
		compatAt, hasJournal      = 0x5c, 0x4
		incompatAt, needsRecovery = 0x60, 0x4
	)
	writable := func() bool {
		options := e.kernel.Ext4Options(e.Storage.Disk)
		return slices.Contains(options, "rw") && !slices.Contains(options, "emergency_ro")
	}
	if !writable() || !e.present(e.Storage) {
		return false
	}
	// The superblock is 1,024 bytes into the device, and is read up to the end of the last field that is needed.
	block := e.readDevice(superblock, incompatAt+4)
	order := binary.LittleEndian
	if block == nil || order.Uint16(block[magicAt:]) != magic {
		return false
	}
	isJournalled := order.Uint32(block[compatAt:])&hasJournal != 0
	isMarkedClean := order.Uint32(block[incompatAt:])&needsRecovery == 0
	// An unmount during the read would clear the flag too. By then the filesystem no longer shows as writable, so that
	// is checked again.
	return isJournalled && isMarkedClean && writable()
}

// readDevice reads from the block device, beneath its filesystem, or returns nil. A superblock is nearly always in
// memory. If the disk is asked and does not answer, the read is left behind on its goroutine, where it does not keep the
// agent from exiting, and no second read of that disk starts.
func (e *examination) readDevice(offset int64, size int) []byte {
	if _, busy := e.reading.LoadOrStore(e.Storage.Disk, true); busy {
		return nil
	}
	done := make(chan []byte, 1)
	go func() {
		var block []byte
		if file, err := os.Open(e.host.Path("/dev/" + e.Storage.Disk)); err == nil {
			_ = unix.Fadvise(int(file.Fd()), 0, 0, unix.FADV_RANDOM) // No read-ahead, which would go to the disk.
			block = make([]byte, size)
			if _, err := file.ReadAt(block, offset); err != nil {
				block = nil
			}
			_ = file.Close()
		}
		e.reading.Delete(e.Storage.Disk)
		done <- block
	}()
	select {
	case block := <-done:
		return block
	case <-time.After(causes.StallAfter / 2):
		return nil
	}
}
