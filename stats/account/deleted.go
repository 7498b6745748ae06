package account

import (
	"slices"

	"github.com/plimsoll-io/plimsoll/internal/linux/dirfd"
	"github.com/plimsoll-io/plimsoll/stats"
	"github.com/plimsoll-io/plimsoll/stats/account/internal/openfiles"
)

// A file that is deleted while a process has it open still takes space, but is in no folder. This file lists such
// files, from the descriptors that package openfiles finds in /proc.

// DeletedOn lists the files of a filesystem that are deleted and still open: from its account, if it has one that
// could open the disk, and otherwise by a scan of /proc.
func (s *Accounts) DeletedOn(device stats.Device) ([]DeletedFile, error) {
	for _, snapshot := range s.Snapshots() {
		if couldBeOpened := len(snapshot.Areas) > 0; snapshot.Device == device && couldBeOpened {
			return snapshot.Deleted, nil
		}
	}
	return s.options.FindDeleted(device)
}

// FindDeleted looks once through every process for the files of a filesystem that are deleted and still open.
func (o Options) FindDeleted(device stats.Device) ([]DeletedFile, error) {
	open := openfiles.Set{
		Owner: o.Owner, Changed: func(*openfiles.File) {},
		Locate: func(on uint64, p string) (string, bool) { return p, stats.Device(on) == device },
	}
	if open.Owner == nil {
		open.Owner = func(int) (string, bool) { return "", true }
	}
	err := open.ScanAll()
	return deletedIn(&open), err
}

// deletedIn lists each deleted file once, however many descriptors it has.
func deletedIn(open *openfiles.Set) (deleted []DeletedFile) {
	type identity struct {
		inode uint64
		born  int64
	}
	var files []*openfiles.File
	for _, f := range open.Files {
		if f.Deleted {
			files = append(files, f)
		}
	}
	slices.SortStableFunc(files, func(x, y *openfiles.File) int { return holderRank(y) - holderRank(x) })
	positions := make(map[identity]int, len(files))
	for _, f := range files {
		id := identity{f.Stat.Inode, f.Stat.Born}
		if i, isListed := positions[id]; !isListed {
			positions[id] = len(deleted)
			deleted = append(deleted, DeletedFile{
				Usage: amount{f.Stat.Bytes(), 1}.at(f.Time), Path: f.Path, PIDs: []int{f.PID()}, Owner: f.Owner, Program: f.Program,
			})
		} else if !slices.Contains(deleted[i].PIDs, f.PID()) {
			deleted[i].PIDs = append(deleted[i].PIDs, f.PID())
		}
	}
	// An owner with too many open files to follow gets one entry for the sum of the rest.
	for owner, excess := range open.OverLimit {
		if excess.Inodes > 0 {
			deleted = append(deleted, DeletedFile{Usage: amount{excess.Blocks * dirfd.BlockSize, excess.Inodes}.at(excess.Time), Owner: owner})
		}
	}
	return deleted
}

// holderRank decides whom a deleted file counts for when several processes have it open: the one with the highest rank.
// A writer ranks above a reader. Between equals, a process with an owner, such as a pod, ranks above one of the host.
func holderRank(f *openfiles.File) (rank int) {
	if f.Writing {
		rank += 2
	}
	if f.Owner != "" {
		rank++
	}
	return rank
}
