#!/usr/bin/env bash
# A worker node as people run them, in a virtual machine: a distribution's kernel, systemd, journald, udev,
# cgroup v2, and containerd with the systemd cgroup driver. It has NFS, iSCSI, device-mapper and quotas.
# It joins a cluster that node.sh starts for it, and can reach nothing else. The processor is emulated,
# so it shows behaviour, not speed.
#
#   vm.sh build           make the disk image, with a kernel of each series in KERNELS
#   vm.sh boot            start the machine without Kubernetes, which is enough for the tests of a package
#   vm.sh up              boot, and join the cluster as lab-vm with the agent's image, the CSI driver and deploy/
#   vm.sh load            build those again, and copy them to the machine
#   vm.sh copy PATH...    copy other files to the same paths in it
#   vm.sh exec CMD...     run CMD in it, as root
#   vm.sh test ARGS...    go test ARGS, with each package's tests running in the machine
#   vm.sh reset           press its reset button, and wait for it to boot; only what it has synced is kept
#   vm.sh down            switch it off; nothing that it wrote is kept
#
# Settings: KERNEL (5.10, 6.1 or 6.12), LAB (state folder; each one has a machine and a cluster of its own),
# IMAGES (folder), BOOT_FLAGS (for the kernel), KUBELET_EXTRA (lines added to the KubeletConfiguration),
# RUNTIME_BIN (a folder of programs, such as containerd 2 and runc, to use in place of Debian's), and
# for the disk of the kubelet and containerd: DISK (size), FSTYPE, MOUNT_OPTIONS.
set -euo pipefail

SELF=$(realpath "$0")
REPO=$(realpath "${SELF%/*}/../..")
NODE_SH=$REPO/test/lab/node.sh
LAB_BIN=${LAB_BIN:-/var/tmp/lab-k8s/bin}
KERNEL=${KERNEL:-6.1}
KERNELS=${KERNELS:-5.10 6.1 6.12}
export LAB=${LAB:-/var/tmp/plimsoll-vm-lab}
FIRST=$LAB/lab-node
# Debian 13 has containerd 1.7. The older kernels come from the releases before it.
SUITE=trixie
declare -A SUITE_OF=([5.10]=bullseye [6.1]=bookworm [6.12]=trixie)
IMAGE=${IMAGES:-/var/tmp/plimsoll-vm}/$SUITE
PROGRAMS=("$REPO"/{bin/plimsoll,bin/kubectl-plimsoll,bin/csidriver,deploy})
GATEWAY=10.245.9.1
ADDRESS=10.245.9.2
# These flags of the kernel spare an emulated processor much work. With fixed addresses, code is translated only once.
QUICK='mitigations=off norandmaps init_on_alloc=0 tsc=reliable nowatchdog cryptomgr.notests apparmor=0 audit=0'
UNUSED=(modprobe@{drm,efi_pstore,configfs}.service {getty@tty1,serial-getty@ttyS0,lvm2-monitor,systemd-networkd-wait-online}.service)

die() { echo "vm.sh: $*" >&2; exit 1; }
lab() { "$NODE_SH" exec "$@"; }

built() {
	local kernel
	[[ -e $IMAGE/root.img ]] || return 1
	for kernel in $KERNELS; do compgen -G "$IMAGE/vmlinuz-$kernel.*" >/dev/null || return 1; done
}

build() {
	command -v qemu-system-x86_64 mmdebstrap ssh | wc -l | grep -qx 3 ||
		DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends qemu-system-x86 mmdebstrap openssh-client >/dev/null
	! built || return 0
	local root=$IMAGE/root mirror kernel suite suites=() sources=()
	for kernel in $KERNELS; do suites+=("${SUITE_OF[$kernel]:?is no kernel that this script knows}"); done
	rm -rf --one-file-system "$IMAGE" && mkdir -p "$IMAGE"
	# shellcheck disable=SC2016
	mirror=$(apt-get indextargets --format '$(REPO_URI)' 'Origin: Debian' 'Label: Debian' | sed -n 1p)
	for suite in $(printf '%s\n' $SUITE "${suites[@]}" | awk '!seen[$0]++'); do
		sources+=("deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] $mirror $suite main")
	done
	mmdebstrap --variant=apt --quiet --include=systemd-sysv,udev,dbus,kmod,initramfs-tools,zstd,openssh-server,iproute2,iptables,procps \
		--include=containerd,runc,containernetworking-plugins,e2fsprogs,xfsprogs,btrfs-progs,quota,lvm2,cryptsetup-bin,mdadm \
		--include=nfs-kernel-server,open-iscsi,tgt,python3-minimal,libpython3-stdlib,secilc,fio,sysstat $SUITE "$root" "${sources[@]}"

	echo MODULES=list >"$root/etc/initramfs-tools/conf.d/modules"
	printf '%s\n' virtio_pci virtio_blk crc32c_generic ext4 >>"$root/etc/initramfs-tools/modules"
	# shellcheck disable=SC2016
	unshare --mount --pid --fork --root "$root" --mount-proc sh -ec '
		apt-get update -qq
		for suite; do
			apt-cache show linux-image-amd64/$suite | grep -o -m1 "linux-image-[0-9][^ ]*"
		done | DEBIAN_FRONTEND=noninteractive xargs apt-get install -y -qq --no-install-recommends
		apt-get clean
		systemctl disable containerd nfs-server nfs-blkmap rpcbind tgt iscsid open-iscsi e2scrub_reap apt-daily.timer apt-daily-upgrade.timer
	' sh "${suites[@]}" >"$IMAGE/kernels.log" 2>&1 || die "the kernels did not install; see $IMAGE/kernels.log"
	mv "$root"/boot/{vmlinuz,initrd.img}-* "$IMAGE"

	ssh-keygen -q -t ed25519 -N '' -f "$IMAGE/key"
	install -Dm600 "$IMAGE/key.pub" "$root/root/.ssh/authorized_keys"
	install "$LAB_BIN/kubelet" "$root/usr/bin/kubelet"
	echo lab-vm >"$root/etc/hostname"
	: >"$root/etc/resolv.conf"
	printf '%s\n' '[Match]' Name=eth0 '[Network]' "Address=$ADDRESS/30" "Gateway=$GATEWAY" IPv4Forwarding=yes \
		>"$root/etc/systemd/network/lab.network"
	printf '%s\n' '[Service]' 'ExecStart=/usr/bin/kubelet --config /etc/kubernetes/kubelet.yaml --kubeconfig /etc/kubernetes/kubelet.conf' \
		Restart=always >"$root/etc/systemd/system/kubelet.service"
	chroot "$root" systemctl -q enable systemd-networkd
	# Linux 5.10 does not know the feature orphan_file.
	mkfs.ext4 -q -O ^orphan_file -d "$root" "$IMAGE/new.img" 4G
	mv "$IMAGE/new.img" "$IMAGE/root.img"
	rm -rf --one-file-system "$root"
}

in_vm() {
	lab ssh -q -i "$IMAGE/key" -o StrictHostKeyChecking=no -o UserKnownHostsFile=/dev/null -o ConnectTimeout=30 \
		-o ServerAliveInterval=30 -o ServerAliveCountMax=6 -o ControlMaster=auto -o ControlPath=/run/vm.ssh -o ControlPersist=1h "root@$ADDRESS" -- "${*@Q}"
}

# write FILE copies the standard input to a file of the machine.
write() { in_vm install -D /dev/stdin "$1"; }

# copy PATH... puts files and folders at the same paths in the machine. They go by way of a third disk,
# since an emulated processor is slow to decrypt.
copy() (
	flock 9
	lab tar -cPf - "$@" | dd of="$FIRST/copy.img" bs=1M conv=notrunc status=none
	in_vm sh -ec 'blockdev --flushbufs /dev/vdc; tar -xPf /dev/vdc'
) 9>"$FIRST/copy.lock"

# start_machine gives tests QEMU's monitor on port 4444 of the lab's own network, with which they can
# stall the disk named data.
start_machine() {
	local kernel
	kernel=$(compgen -G "$IMAGE/vmlinuz-$KERNEL.*") || die "there is no kernel $KERNEL in $IMAGE; run $0 build"
	env -u FSTYPE -u KUBELET_EXTRA DISK=1G "$NODE_SH" up >/dev/null
	# The first node only hosts the control plane and the machine.
	"$NODE_SH" stop kubelet
	lab kubectl delete node lab-node >/dev/null
	lab sh -ec "ip tuntap add vm0 mode tap; ip addr add $GATEWAY/30 dev vm0; ip link set vm0 up; ip route add 10.244.9.0/24 via $ADDRESS"
	truncate -s "${DISK:-2G}" "$FIRST/data.img"
	truncate -s 1G "$FIRST/copy.img"
	truncate -s 1G "$FIRST/spare.img"
	"$NODE_SH" start vm qemu-system-x86_64 -accel tcg -cpu Nehalem -smp 2 -m 4G -nodefaults -display none \
		-serial "file:$FIRST/logs/console.log" -monitor "tcp:$GATEWAY:4444,server,nowait" \
		-kernel "$kernel" -initrd "${kernel/vmlinuz/initrd.img}" \
		-append "root=/dev/vda rw console=ttyS0 net.ifnames=0 quiet $QUICK $(printf 'systemd.mask=%s ' "${UNUSED[@]}") ${BOOT_FLAGS:-}" \
		-drive "file=$IMAGE/root.img,format=raw,if=virtio,snapshot=on" \
		-drive "file=$FIRST/data.img,format=raw,if=virtio,cache=unsafe,id=data" \
		-drive "file=$FIRST/copy.img,format=raw,if=virtio,readonly=on" \
		-drive "file=$FIRST/spare.img,format=raw,if=virtio,cache=unsafe,id=spare" \
		-netdev tap,id=lab,ifname=vm0,script=no,downscript=no -device virtio-net-pci,netdev=lab -device virtio-rng-pci
	wait_for_boot
	# From now on mkfs leaves out the features that Linux 5.10 cannot mount.
	in_vm sh -ec 'sed -i "s/,orphan_file//" /etc/mke2fs.conf; mv /usr/sbin/mkfs.xfs /usr/sbin/mkfs.xfs.new'
	printf '%s\n' '#!/bin/sh' 'exec mkfs.xfs.new -c options=/usr/share/xfsprogs/mkfs/lts_5.10.conf "$@"' | write /usr/sbin/mkfs.xfs
}

wait_for_boot() {
	local deadline=$((SECONDS + 600))
	until in_vm true; do
		((SECONDS < deadline)) || die "it did not boot; see $FIRST/logs/console.log"
		sleep 2
	done
	# Each timer is costly here, and Go's runtime sets thousands a second. All later processes inherit the slack.
	in_vm sh -c 'echo 2000000 | tee /proc/[0-9]*/timerslack_ns' >/dev/null 2>&1 || true
}

reset() {
	lab ssh -q -O exit -o ControlPath=/run/vm.ssh "$ADDRESS"
	lab bash -c "{ echo system_reset; sleep 1; } >/dev/tcp/$GATEWAY/4444"
	wait_for_boot
}

join() {
	lab kubeadm kubeconfig user --config "$FIRST/kubeadm.yaml" --client-name system:node:lab-vm --org system:nodes | write /etc/kubernetes/kubelet.conf
	copy "$FIRST/admin.conf" "$FIRST/pki/ca.crt" "$LAB_BIN/kubectl" "${PROGRAMS[@]}"
	write /etc/kubernetes/kubelet.yaml <<-YAML
		apiVersion: kubelet.config.k8s.io/v1beta1
		kind: KubeletConfiguration
		authentication: {x509: {clientCAFile: $FIRST/pki/ca.crt}}
		cgroupDriver: systemd
		failSwapOn: false
		makeIPTablesUtilChains: false
		nodeStatusUpdateFrequency: 4s
		resolvConf: ""
		${KUBELET_EXTRA:-}
	YAML
	write /etc/containerd/config.toml <<-TOML
		version = 2
		[plugins."io.containerd.grpc.v1.cri"]
		sandbox_image = "lab.local/busybox:1"
		disable_apparmor = true
		[plugins."io.containerd.grpc.v1.cri".containerd.runtimes.runc]
		runtime_type = "io.containerd.runc.v2"
		options = {SystemdCgroup = true}
		[plugins."io.containerd.grpc.v1.cri".cni]
		bin_dir = "/usr/lib/cni"
	TOML
	write /etc/cni/net.d/10-lab.conflist <<-JSON
		{"cniVersion": "1.0.0", "name": "lab", "plugins": [{"type": "bridge", "bridge": "cni0", "isGateway": true,
		  "ipam": {"type": "host-local", "subnet": "10.244.9.0/24", "routes": [{"dst": "0.0.0.0/0"}]}}]}
	JSON
	[[ -z ${RUNTIME_BIN:-} ]] || copy "$RUNTIME_BIN"
	# Debian keeps containerd in /usr/bin and runc in /usr/sbin, so RUNTIME_BIN goes to both.
	in_vm sh -ec "
		${RUNTIME_BIN:+install $RUNTIME_BIN/* /usr/bin; install $RUNTIME_BIN/* /usr/sbin}
		mkfs.${FSTYPE:-ext4} -q /dev/vdb
		mkdir /data && mount -o ${MOUNT_OPTIONS:-defaults} /dev/vdb /data
		for dir in /var/lib/kubelet /var/lib/containerd /var/log/pods; do mkdir -p \$dir /data\$dir; mount --bind /data\$dir \$dir; done
	"
	# The first node unpacks the images, which takes it a fraction of the machine's time.
	lab ctr images import "$REPO/dist/plimsoll.tar" >/dev/null
	"$NODE_SH" stop containerd
	copy /var/lib/containerd
	in_vm systemctl start containerd kubelet
}

make_programs() { make -s -C "$REPO" image bin/csidriver; }

load() {
	make_programs
	copy "${PROGRAMS[@]}" "$REPO/dist/plimsoll.tar"
	in_vm ctr -n k8s.io images import "$REPO/dist/plimsoll.tar" >/dev/null
	# The tests deploy an agent only if there is none.
	lab kubectl delete daemonset --namespace plimsoll plimsoll --ignore-not-found --cascade=foreground >/dev/null
}

# run_test is what `go test -exec` calls, in the package's folder, with a test program and its flags.
run_test() {
	local files=("$1")
	[[ ! -d testdata ]] || files+=("$PWD/testdata")
	copy "${files[@]}"
	# shellcheck disable=SC2016
	in_vm env LAB_VIRTUAL=1 "LAB=$LAB" "LAB_BIN=$LAB_BIN" "CI=${CI:-}" TMPDIR=/var/tmp \
		sh -c 'mkdir -p "$1"; cd "$1"; shift; "$@"; status=$?; rm "$1"; exit $status' sh "$PWD" "$@"
}

case ${1:-} in
build | load | reset) "$1" ;;
boot) start_machine ;;
up)
	make_programs
	start_machine
	join
	lab kubectl wait --for=create node/lab-vm --timeout=5m >/dev/null
	lab kubectl wait --for=condition=Ready node/lab-vm --timeout=5m >/dev/null
	echo "lab-vm is Ready after ${SECONDS}s, on Linux $(in_vm uname -r)"
	;;
copy) copy "${@:2}" ;;
exec) in_vm "${@:2}" ;;
test) CGO_ENABLED=0 go test -vet=off -count 1 -p 1 -exec "$SELF run-test" "${@:2}" ;;
run-test) run_test "${@:2}" ;;
down) "$NODE_SH" down ;;
*)
	sed -n '2,/^set /s/^# \?//p' "$0" >&2
	exit 2
	;;
esac
