#!/usr/bin/env bash
# Runs the kernel-facing tests on the virtual node of vm.sh. Each argument names one boot of it, as KERNEL/SET:
#
#   ext4       the tests of stats, pod usage, the write cap, and busy, stalled and failed disks
#   xfs        pod usage and a failed disk on xfs; prjquota is the same with project quotas
#   volumes    NFS, iSCSI, LVM, LUKS, RAID and swap, and then a shutdown that the systemd unit holds
#   io         slow disks: the verdicts, the figures beside those of fio and iostat, and a remedy
#   ordinary   real programs, a pull and a backup make no disk slow, for $ORDINARY (1h); only if it is named
#   shutdown   a graceful shutdown that the preStop hook holds
#   selinux    why, on a pod whose containers want one volume under two labels
#   reset      the history on a full disk, through two resets
#   short      what CI has time for
#
# With no argument it makes all the others. It goes on past a failure, and keeps each boot's output in $LAB.logs.
# That is ext4, xfs and prjquota on each kernel, io on 6.1 and 6.12, and the rest on 6.1.
#
# The processor is emulated, so the tests assert behaviour and counts of work, never times. When the kernel patches its own
# code, for a tracepoint or the cap's BPF program, QEMU's other processor can run the stale breakpoint. The machine then hangs, or
# panics with "int3" in $LAB/lab-node/logs/console.log. That is rare, and likelier on a busy host; repeat that boot.
#
# No boot has the test of a pod in a user namespace: test/e2e/virtual_userns_test.go says how to run it.
set -uo pipefail
cd "$(dirname "$0")/../.." || exit
export LAB=${LAB:-/var/tmp/plimsoll-vm-lab}
VM=test/lab/vm.sh
WORKLOADS=${TOOLS:-/var/tmp/plimsoll-tools}/conda/workloads

e2e() { $VM test -tags e2e,virtual -v -timeout 40m -parallel 4 -run "^Test($1)" ./test/e2e; }
packages() { $VM test -v -timeout 30m "$@"; }

USAGE='UsageCountsEveryPart|VirtualNodeDiskEqualsDf'
KERNEL_TESTS='Overlay|Layer|Faults|Ext4|ADiskThat|SamplesEqualDf|HungProbe|LinksHoles|DeletedOpen|WithoutAnEvent|StampsNever|GrowthOutside'

resets() {
	$VM boot || return
	for n in 0 1 2; do
		((n == 0)) || $VM reset || return
		packages -tags virtual -run TestVirtual ./agent/internal/history -resets $n || return
	done
}

ordinary() {
	# The test makes the image to pull in /run.
	DISK=20G $VM up && $VM exec mount -o remount,size=1G /run && make -s workloads || return
	$VM copy "$WORKLOADS" "${LAB_BIN:-/var/tmp/lab-k8s/bin}"/etcd* /bin/busybox "$LAB/lab-node/image/layer.tar" || return
	$VM test -tags e2e,virtual -v -timeout 0 -run TestVirtualOrdinaryWork ./test/e2e -ordinary "${ORDINARY:-1h}"
}

# Most boots end with a test that leaves the machine useless.
boot() {
	local set=${1#*/} tests=$USAGE last=TheNodeDiskFails status=0
	export KERNEL=${1%/*} FSTYPE=ext4 MOUNT_OPTIONS=defaults BOOT_FLAGS=
	case $set in
	short) tests+='|VirtualStalled' ;;
	ext4) tests+='|VirtualIdleFiles|VirtualBusy|VirtualStalled' ;;
	xfs) FSTYPE=xfs ;;
	prjquota) FSTYPE=xfs MOUNT_OPTIONS=prjquota ;;
	volumes) tests=VirtualVolume last=TheUnit ;;
	io) tests=VirtualIO last= ;;
	ordinary) ordinary; return ;;
	reset) resets; return ;;
	selinux) tests='' last=SELinux BOOT_FLAGS=security=selinux ;;
	shutdown) tests='' last=ThePreStopHook ;;
	*) echo "$1 is not a boot; see the top of $0" && return 1 ;;
	esac
	$VM up || return
	[[ $set != ext4 ]] || packages -run "$KERNEL_TESTS" -skip './cadvisor' ./stats ./stats/account ./stats/account/internal/notify || status=1
	[[ $set != ext4 && $set != io ]] || { make -s workloads && $VM copy "$WORKLOADS"; } || status=1
	[[ $set != ext4 ]] || packages ./agent/internal/disk/writecap || status=1
	[[ -z $tests ]] || e2e "$tests" || status=1
	# This test deploys an agent that enforces.
	[[ $set != ext4 ]] || e2e VirtualCap || status=1
	# This one restarts the kubelet.
	[[ $set != volumes ]] || e2e VirtualNFSUnmountedLazily || status=1
	[[ -z $last ]] || e2e "VirtualLast$last" || status=1
	return $status
}

(($#)) || set -- {5.10,6.1,6.12}/{ext4,xfs,prjquota} {6.1,6.12}/io 6.1/{volumes,selinux,shutdown,reset}
KERNELS=$(printf '%s\n' "${@%/*}" | sort -u | xargs) $VM build || exit
mkdir -p "$LAB.logs"
trap '$VM down' EXIT
failed=0
for name; do
	log=$LAB.logs/${name/\//-}.log start=$SECONDS
	if boot "$name" >"$log" 2>&1; then
		echo "ok    $name  $(grep -c -- '^ *--- PASS' "$log") tests in $((SECONDS - start)) s"
	else
		failed=1
		cat "$log"
		echo "FAIL  $name"
	fi
	$VM down
done
exit $failed
