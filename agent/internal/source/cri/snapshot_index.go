package cri

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"
	"runtime/debug"
	"strings"

	"go.etcd.io/bbolt"
	"golang.org/x/sys/unix"

	"github.com/plimsoll-io/plimsoll/internal/linux"
)

// No call of containerd's tells which folder an image's layer is in. Only the snapshotter's own database does, so this
// file reads a copy of that.

const (
	snapshotIndex = "metadata.db"
	// maxIndexBytes is enough for about 50,000 snapshots.
	maxIndexBytes = 64 << 20
)

type snapshotKey struct{ namespace, name string }

type snapshot struct {
	// id names its folder.
	id     uint64
	parent snapshotKey
	// isSuperseded is true if a newer snapshot has taken its name, so that no command can name it.
	isSuperseded bool
}

// parseSnapshotKey reads "namespace/number/name", which is how containerd names a snapshot to its snapshotter, and a download to
// its content store. A remote snapshotter, such as stargz, names the layers that it provides itself: those have no namespace.
func parseSnapshotKey(raw []byte) snapshotKey {
	if parts := strings.SplitN(string(raw), "/", 3); len(parts) == 3 {
		return snapshotKey{parts[0], parts[2]}
	}
	return snapshotKey{name: string(raw)}
}

// readSnapshots reads the snapshotter's database, a bbolt file. Its bucket v1/snapshots has a bucket for each snapshot,
// with the number of its folder and the key of its parent.
func readSnapshots(name string) (snapshots map[snapshotKey]snapshot, err error) {
	copied, err := copyDatabase(name)
	if err != nil {
		return nil, fmt.Errorf("copy the snapshotter's index: %w", err)
	}
	defer copied.Close()
	// bbolt trusts its file, and panics or faults on a damaged one.
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("the snapshotter's index is damaged: %v", cause)
		}
	}()
	db, err := bbolt.Open(linux.OwnDescriptor(int(copied.Fd())), 0, &bbolt.Options{ReadOnly: true})
	if err != nil {
		return nil, fmt.Errorf("open the snapshotter's index: %w", err)
	}
	defer db.Close()
	snapshots = map[snapshotKey]snapshot{}
	return snapshots, db.View(func(tx *bbolt.Tx) error {
		v1 := tx.Bucket([]byte("v1"))
		if v1 == nil || v1.Bucket([]byte("snapshots")) == nil {
			return errors.New("the snapshotter's index has an unknown format")
		}
		all := v1.Bucket([]byte("snapshots"))
		return all.ForEachBucket(func(raw []byte) error {
			record, key := all.Bucket(raw), parseSnapshotKey(raw)
			id, _ := binary.Uvarint(record.Get([]byte("id")))
			one := snapshot{id: id, parent: parseSnapshotKey(record.Get([]byte("parent")))}
			// A snapshot that was removed and made again is there twice until containerd cleans up, since the keys
			// differ only in the number that parseSnapshotKey drops. The newer one keeps the name. The older one still
			// takes space, so it is kept under a made-up name, and shows as unreferenced.
			if other, twice := snapshots[key]; twice {
				if other.id > one.id {
					one, other = other, one
				}
				other.isSuperseded = true
				snapshots[snapshotKey{key.namespace, fmt.Sprint(other.id, "/", key.name)}] = other
			}
			snapshots[key] = one
			return nil
		})
	})
}

// copyDatabase copies a bbolt file into memory. It cannot be opened in place, since containerd holds its lock.
// containerd may write during the copy, which is then tried again.
func copyDatabase(name string) (*os.File, error) {
	const tries = 3
	for range tries {
		data, whole, err := readDatabase(name)
		if err != nil {
			return nil, err
		} else if !whole {
			continue
		}
		fd, err := unix.MemfdCreate(snapshotIndex, unix.MFD_CLOEXEC)
		if err != nil {
			return nil, err
		}
		copied := os.NewFile(uintptr(fd), snapshotIndex)
		if _, err := copied.Write(data); err != nil {
			return nil, errors.Join(err, copied.Close())
		}
		return copied, nil
	}
	return nil, errors.New("it keeps changing")
}

// readDatabase reads a bbolt file, and reports whether the data is whole. A transaction of bbolt's never touches the
// pages that are in use, and ends by rewriting one of the first two. So the data is whole if those two are still the
// same after it was read.
func readDatabase(name string) (data []byte, whole bool, err error) {
	file, err := os.Open(name)
	if err != nil {
		return nil, false, err
	}
	defer file.Close()
	data, err = io.ReadAll(io.LimitReader(file, maxIndexBytes+1))
	if err == nil && len(data) > maxIndexBytes {
		err = fmt.Errorf("it is larger than %d MiB", maxIndexBytes>>20)
	}
	if err != nil {
		return nil, false, err
	}
	head := make([]byte, min(2*os.Getpagesize(), len(data)))
	_, err = file.ReadAt(head, 0)
	return data, bytes.HasPrefix(data, head), err
}
