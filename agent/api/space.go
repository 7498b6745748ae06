package api

import "slices"

// AllVolumes returns the volumes that the kubelet has mounted, and the claims for which it mounts nothing.
func (r *Report) AllVolumes() []Volume { return slices.Concat(r.Volumes, r.HostPathClaims) }

// SpaceOf returns the space that a volume has, and whether that is known. For most volumes it is that of their own
// filesystem.
//
// A volume that is only a folder on a node disk differs. It uses what the folder takes, has available what is left of
// its capacity or of the disk, whichever is less, and has no forecast. A claim of 10 GiB that holds 4 GiB, on a disk
// with 2 GiB free, has 2 GiB available. Until the folder has been measured it has the disk's numbers.
func (r *Report) SpaceOf(v Volume) (Filesystem, bool) {
	fs, sampled := r.FilesystemOf(v)
	if !fs.IsNodeDisk() {
		return fs, sampled
	}
	own := Filesystem{Inodes: fs.Inodes, InodesFree: fs.InodesFree}
	if folder := v.Folder; folder != nil {
		own.Time, own.UsedBytes, own.CapacityBytes = folder.Time, &folder.UsedBytes, folder.CapacityBytes
		own.BytesPerSecond = folder.BytesPerSecond // Only this recent rate is known of a folder, and no sustained one.
		if folder.CapacityBytes != nil && fs.AvailableBytes != nil {
			own.AvailableBytes = new(min(max(*folder.CapacityBytes-folder.UsedBytes, 0), *fs.AvailableBytes))
		}
		return own, true
	}
	fs.ForecastSeconds = nil // A node filesystem's forecast is to its eviction line.
	return fs, sampled
}

// FilesystemOf returns the sample of a volume's filesystem.
func (r *Report) FilesystemOf(v Volume) (found Filesystem, ok bool) {
	for _, fs := range r.Filesystems {
		// Under project quotas one device has several sizes, and the volume's own mount has the right one.
		if fs.DeviceNumber == v.DeviceNumber && (!ok || slices.Contains(v.Mountpoints, fs.Mountpoint)) {
			found, ok = fs, true
		}
	}
	return found, ok
}
