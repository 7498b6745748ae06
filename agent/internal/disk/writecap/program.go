package writecap

import (
	"slices"

	"github.com/cilium/ebpf/asm"
	"golang.org/x/sys/unix"
)

// This file assembles the BPF programs that refuse a capped pod's writes. A program runs before one of the kernel's
// security functions. R1 points at that function's arguments, 8 bytes each. If the program returns an error, the
// function is skipped and the system call fails.
//
// Each program has two halves. The first, a check function, jumps to the label "allow" if a cap does not apply to this
// kind of operation. Otherwise it puts the filesystem that would be written in the register superblock, and goes on to
// the label "lookup". There the second half, refuseIfCapped, looks for a cap on that filesystem and the calling process
// in the table of filter.go. The offsets of the kernel's fields come from layout.go.

// Registers that survive the call of a helper.
const (
	inode      = asm.R6
	superblock = asm.R7
	cgroup     = asm.R8
	depth      = asm.R9
)

// Places on the stack, as offsets from the frame pointer. The first two make up a key of the table, and buffer is for read.
const (
	keyCgroup = -16
	keyDevice = -8
	buffer    = -24
)

const (
	// mayWrite is the kernel's MAY_WRITE.
	mayWrite = 2
	// attrSize is the kernel's ATTR_SIZE.
	attrSize = 1 << 3
	// maxDepth is how many cgroups are looked up, from the process's own towards the root.
	maxDepth = 32
)

// programs returns the program for each kernel function.
func programs(l *layout) map[string]asm.Instructions {
	create := slices.Concat(checkCreate(l), refuseIfCapped(l))
	return map[string]asm.Instructions{
		"security_file_permission": slices.Concat(checkWrite(l), refuseIfCapped(l)),
		"security_file_open":       slices.Concat(checkOpen(l), refuseIfCapped(l)),
		"security_inode_setattr":   slices.Concat(checkResize(l), refuseIfCapped(l)),
		"security_inode_create":    create,
		"security_inode_mkdir":     create,
		"security_inode_mknod":     create,
		"security_inode_symlink":   create,
	}
}

// checkWrite takes a file and a kind of access. It allows all but a write to a regular file, for which it
// sets superblock.
func checkWrite(l *layout) asm.Instructions {
	return slices.Concat(
		asm.Instructions{
			asm.LoadMem(asm.R0, asm.R1, 8, asm.DWord),
			asm.And.Imm(asm.R0, mayWrite),
			asm.JEq.Imm(asm.R0, 0, "allow"),

			asm.LoadMem(asm.R0, asm.R1, 0, asm.DWord),
			asm.LoadMem(inode, asm.R0, l.offset("file", "f_inode"), asm.DWord),
		},
		checkRegularFile(l),
	)
}

// A program that rewrites a file first empties it, and then writes. Were only the write refused, the old content would be lost.
// So checkOpen and checkResize refuse the emptying. A capped pod frees space by deleting files.

// checkOpen takes a file that is being opened. It allows all but O_TRUNC on a regular file with content, for which it sets
// superblock. checkResize would be too late for a file of the image: an overlay leaves its content behind as it opens it.
func checkOpen(l *layout) asm.Instructions {
	return slices.Concat(
		asm.Instructions{
			asm.LoadMem(asm.R1, asm.R1, 0, asm.DWord),
			asm.LoadMem(asm.R0, asm.R1, l.offset("file", "f_flags"), asm.Word),
			asm.And.Imm(asm.R0, unix.O_TRUNC),
			asm.JEq.Imm(asm.R0, 0, "allow"),
			asm.LoadMem(inode, asm.R1, l.offset("file", "f_inode"), asm.DWord),
		},
		allowIfEmpty(l),
		checkRegularFile(l),
	)
}

// checkResize takes a dentry and the attributes to set on it, as its last two arguments. It allows all but cutting a regular
// file with content to no bytes, for which it sets superblock.
func checkResize(l *layout) asm.Instructions {
	last := 8 * (l.arguments("security_inode_setattr") - 1)
	return slices.Concat(
		asm.Instructions{
			asm.LoadMem(asm.R2, asm.R1, last, asm.DWord),
			asm.LoadMem(asm.R0, asm.R2, l.offset("iattr", "ia_valid"), asm.Word),
			asm.And.Imm(asm.R0, attrSize),
			asm.JEq.Imm(asm.R0, 0, "allow"),
			asm.LoadMem(asm.R0, asm.R2, l.offset("iattr", "ia_size"), asm.DWord),
			asm.JNE.Imm(asm.R0, 0, "allow"),

			asm.LoadMem(asm.R0, asm.R1, last-8, asm.DWord),
			asm.LoadMem(inode, asm.R0, l.offset("dentry", "d_inode"), asm.DWord),
		},
		allowIfEmpty(l),
		checkRegularFile(l),
	)
}

func allowIfEmpty(l *layout) asm.Instructions {
	return asm.Instructions{
		asm.LoadMem(asm.R0, inode, l.offset("inode", "i_size"), asm.DWord),
		asm.JEq.Imm(asm.R0, 0, "allow"),
	}
}

// checkRegularFile allows anything on an inode that is no regular file. Otherwise it sets superblock to that of the disk on which
// a change would land.
func checkRegularFile(l *layout) asm.Instructions {
	return slices.Concat(
		asm.Instructions{
			asm.LoadMem(asm.R0, inode, l.offset("inode", "i_mode"), asm.Half),
			asm.And.Imm(asm.R0, unix.S_IFMT),
			asm.JNE.Imm(asm.R0, unix.S_IFREG, "allow"),

			asm.LoadMem(superblock, inode, l.offset("inode", "i_sb"), asm.DWord),
			asm.LoadMem(asm.R0, superblock, l.offset("super_block", "s_magic"), asm.DWord),
			asm.JNE.Imm(asm.R0, unix.OVERLAYFS_SUPER_MAGIC, "lookup"),
		},
		// The file is on an overlay, and the cap is on the disk that holds the overlay's upper layer. The kernel
		// usually checks a second time for the real file there, but newer kernels leave that out for splice and
		// sendfile. So the upper disk is found here: superblock -> root dentry -> its inode -> upper dentry ->
		// superblock. The way leads through the root because a file of the image has no upper copy yet.
		//
		// The upper dentry is a field of struct ovl_inode, which belongs to a module and is not in the kernel's BTF. It
		// comes right after the embedded inode, so its offset from that is the size of an inode.
		read(asm.R0, superblock, l.offset("super_block", "s_root"), asm.DWord),
		read(asm.R0, asm.R0, l.offset("dentry", "d_inode"), asm.DWord),
		read(asm.R0, asm.R0, l.size("inode"), asm.DWord),
		read(superblock, asm.R0, l.offset("dentry", "d_sb"), asm.DWord),
	)
}

// checkCreate takes the folder in which something is to be made. It allows two cases, and otherwise sets superblock.
func checkCreate(l *layout) asm.Instructions {
	return slices.Concat(
		// To delete a file of the image, an overlay makes a whiteout and copies of the folders above it. It makes
		// them in its work folder, which can be told by having no permissions at all.
		asm.Instructions{
			asm.LoadMem(inode, asm.R1, 0, asm.DWord),
			asm.LoadMem(asm.R0, inode, l.offset("inode", "i_mode"), asm.Half),
			asm.JEq.Imm(asm.R0, unix.S_IFDIR, "allow"),
			asm.FnGetCurrentTask.Call(),
		},
		// A runtime makes a new container's mount points from within the pod's cgroup, and without them no container of a capped pod
		// could restart. It can be told by its right to mount. The real credentials are read, since an overlay lends every caller root's.
		read(asm.R0, asm.R0, l.offset("task_struct", "real_cred"), asm.DWord),
		read(asm.R0, asm.R0, l.offset("cred", "cap_effective"), asm.Word),
		asm.Instructions{
			asm.JSet.Imm(asm.R0, 1<<unix.CAP_SYS_ADMIN, "allow"),
			asm.LoadMem(superblock, inode, l.offset("inode", "i_sb"), asm.DWord),
		},
	)
}

// refuseIfCapped ends every program. It looks superblock's device up together with the process's cgroup, and
// then with each ancestor, and refuses if it finds an entry that has not expired. It follows the parents
// itself because Linux 5.10 does not give this kind of program the helper that names an ancestor.
func refuseIfCapped(l *layout) asm.Instructions {
	self := l.offset("cgroup", "self")
	return slices.Concat(
		label("lookup", read(asm.R0, superblock, l.offset("super_block", "s_dev"), asm.Word)),
		asm.Instructions{
			asm.StoreMem(asm.RFP, keyDevice, asm.R0, asm.DWord),
			asm.Mov.Imm(depth, 0),
			asm.FnGetCurrentTask.Call(),
		},
		read(asm.R0, asm.R0, l.offset("task_struct", "cgroups"), asm.DWord),
		read(cgroup, asm.R0, l.offset("css_set", "dfl_cgrp"), asm.DWord),

		label("cgroup", read(asm.R0, cgroup, l.offset("cgroup", "kn"), asm.DWord)),
		read(asm.R0, asm.R0, l.offset("kernfs_node", "id"), asm.DWord),
		asm.Instructions{
			asm.StoreMem(asm.RFP, keyCgroup, asm.R0, asm.DWord),
			asm.LoadMapPtr(asm.R1, 0).WithReference(tableName),
			asm.Mov.Reg(asm.R2, asm.RFP),
			asm.Add.Imm(asm.R2, keyCgroup),
			asm.FnMapLookupElem.Call(),
			asm.JNE.Imm(asm.R0, 0, "found"),
		},
		// A cgroup embeds a struct named self, whose parent points at the self of the parent cgroup. Subtracting the
		// offset of self from that gives the parent cgroup, as container_of does in C.
		read(cgroup, cgroup, self+l.offset("cgroup_subsys_state", "parent"), asm.DWord),
		asm.Instructions{
			asm.JEq.Imm(cgroup, 0, "allow"),
			asm.Sub.Imm(cgroup, int32(self)),
			asm.Add.Imm(depth, 1),
			asm.JLT.Imm(depth, maxDepth, "cgroup"),
			asm.Ja.Label("allow"),

			// The search is over, so R6 is free for the expiry.
			asm.LoadMem(asm.R6, asm.R0, 0, asm.DWord).WithSymbol("found"),
			asm.FnKtimeGetNs.Call(),
			asm.JGE.Reg(asm.R0, asm.R6, "allow"),
			asm.Mov.Imm(asm.R0, -int32(unix.ENOSPC)),
			asm.Return(),

			asm.Mov.Imm(asm.R0, 0).WithSymbol("allow"),
			asm.Return(),
		},
	)
}

// read sets dst to the kernel's memory at src+offset, or to zero if the address is bad. It overwrites R0 to R5.
func read(dst, src asm.Register, offset int16, size asm.Size) asm.Instructions {
	return asm.Instructions{
		asm.Mov.Reg(asm.R3, src),
		asm.Add.Imm(asm.R3, int32(offset)),
		asm.Mov.Reg(asm.R1, asm.RFP),
		asm.Add.Imm(asm.R1, buffer),
		asm.Mov.Imm(asm.R2, int32(size.Sizeof())),
		asm.FnProbeReadKernel.Call(),
		asm.LoadMem(dst, asm.RFP, buffer, size),
	}
}

// label names a block, so that a jump can lead to it.
func label(name string, block asm.Instructions) asm.Instructions {
	block[0] = block[0].WithSymbol(name)
	return block
}
