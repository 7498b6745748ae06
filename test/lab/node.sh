#!/usr/bin/env bash
# A real Kubernetes cluster (etcd, kube-apiserver, kube-controller-manager,
# kube-scheduler, kubelet, containerd, runc) inside its own mount, PID, network, IPC
# and UTS namespaces, on a small loop-mounted root disk that is safe to fill.
# It needs root and no container registry, and nothing in it can reach another host.
# Its nodes share the machine's kernel and root filesystem. It has run only on Debian 12 with cgroup v1.
#
#   node.sh install              install the programs
#   node.sh up                   start, and wait until the node is Ready
#   node.sh exec CMD...          run CMD on the node (kubectl and ctr are set up)
#   node.sh pid                  print the id of the node's first process
#   node.sh start NAME [CMD...]  start a new service, or one that has stopped
#   node.sh stop|kill|freeze|thaw NAME
#                                NAME is kubelet, containerd, apiserver or any other service
#   node.sh down                 stop everything, and release the loop devices and cgroups
#
# The first node, lab-node, holds the control plane. With N=1, N=2 and so on each command is about
# a further node, lab-node-N, which has its own namespaces, disks and kubelet.
#
# Settings: LAB (state folder), LAB_BIN (Kubernetes programs), KUBERNETES (the version to install), DISK (size), IMAGE_DISK (size of a
# separate disk for containerd), SNAPSHOT_DISK (the same for its layers alone), FSTYPE (ext4, xfs),
# MKFS (extra mkfs flags), KUBELET_EXTRA (lines added to the KubeletConfiguration).
set -euo pipefail

LAB=$(realpath -m "${LAB:-/var/tmp/plimsoll-lab}")
LAB_BIN=${LAB_BIN:-/var/tmp/lab-k8s/bin}
N=${N:-0}
NODE=lab-node
((N == 0)) || NODE=lab-node-$N
DIR=$LAB/$NODE
FIRST=$LAB/lab-node
CGROUP=${LAB##*/}-$NODE
SELF=$(realpath "$0")
export LAB N PATH=$LAB_BIN:$PATH:/usr/sbin:/sbin KUBECONFIG=$FIRST/admin.conf
export CONTAINERD_NAMESPACE=k8s.io
unset HTTP_PROXY HTTPS_PROXY http_proxy https_proxy ALL_PROXY all_proxy

die() { echo "node.sh: $*" >&2; exit 1; }

wait_for() {
	local what=$1 deadline=$((SECONDS + 120))
	shift
	until "$@" >/dev/null 2>&1; do
		((SECONDS < deadline)) || die "timed out waiting for $what; see $DIR/logs"
		[[ ! -e $DIR/failed ]] || die "the lab did not start: $(tail -n 5 "$DIR/logs/init.log")"
		sleep 0.3
	done
}

check_machine() {
	((EUID == 0)) || die "the lab needs root"
	local need missing=()
	for need in etcd kube-apiserver kube-controller-manager kube-scheduler kubeadm kubectl kubelet containerd ctr runc \
		ip journalctl losetup mkfs.btrfs mkfs.ext4 mkfs.xfs nsenter pgrep unshare /bin/busybox /usr/lib/cni/bridge; do
		command -v $need >/dev/null || missing+=("$need")
	done
	((${#missing[@]} == 0)) || die "missing programs: ${missing[*]}; run $0 install"
	[[ -e /dev/loop-control ]] || die "this kernel has no loop devices"
	unshare --mount --pid --net --fork true || die "cannot make namespaces; in a container, the lab needs it to be privileged"
}

install_programs() {
	(check_machine) 2>/dev/null && return
	((EUID == 0)) || die "the lab needs root"
	local packages=(containerd containernetworking-plugins busybox-static iproute2 iptables e2fsprogs xfsprogs btrfs-progs procps systemd)
	command -v apt-get >/dev/null || die "there is no apt-get; install these by hand: ${packages[*]}"
	apt-get update -qq
	DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "${packages[@]}" >/dev/null
	if [[ ! -x $LAB_BIN/kubelet ]]; then
		command -v micromamba >/dev/null ||
			die "there is no micromamba; install it, or set LAB_BIN to a folder with Kubernetes 1.34, Helm, etcd and runc"
		micromamba create -y -q -p "${LAB_BIN%/bin}" -c conda-forge kubernetes-{server,node,client}="${KUBERNETES:-1.34.3}" kubernetes-helm etcd runc
	fi
	check_machine
}

running() { [[ -s $DIR/services/$1.pid ]] && kill -0 "$(<"$DIR/services/$1.pid")" 2>/dev/null; }
stopped() { ! running "$1"; }

start() {
	local name=$1 command
	shift
	running "$name" && return
	(($# == 0)) || printf '%s\0' "$@" >"$DIR/services/$name.cmd"
	mapfile -d '' command <"$DIR/services/$name.cmd"
	(cd / && exec setsid "${command[@]}") </dev/null >>"$DIR/logs/$name.log" 2>&1 &
	echo $! >"$DIR/services/$name.pid"
}

signal() {
	[[ -e $DIR/services/$2.cmd ]] || die "there is no service named $2"
	running "$2" || return 0
	kill "-$1" "$(<"$DIR/services/$2.pid")"
	[[ $1 == STOP || $1 == CONT ]] || wait_for "$2 to exit" stopped "$2"
}

# make_disk NAME SIZE DIR... mounts a new disk and puts each DIR on it.
make_disk() {
	local disk=$DIR/$1 dir
	truncate -s "$2" "$disk.img"
	# shellcheck disable=SC2086
	"mkfs.${FSTYPE:-ext4}" -q ${MKFS:-} "$disk.img"
	mkdir -p "$disk"
	mount -o loop "$disk.img" "$disk"
	for dir in "${@:3}"; do
		mkdir -p "$dir" "$disk$dir"
		mount --bind "$disk$dir" "$dir"
	done
}

make_mounts() {
	mount -t tmpfs tmpfs /run
	if [[ ${IMAGE_DISK:-} ]]; then
		make_disk nodefs "${DISK:-2G}" /var/lib/kubelet /var/lib/cni /var/lib/plimsoll /var/log
		make_disk imagefs "$IMAGE_DISK" /var/lib/containerd
	else
		make_disk nodefs "${DISK:-2G}" /var/lib/kubelet /var/lib/cni /var/lib/plimsoll /var/log /var/lib/containerd
	fi
	[[ -z ${SNAPSHOT_DISK:-} ]] || make_disk snapshots "$SNAPSHOT_DISK"
	# systemd mounts this on a real node.
	if [[ -d /sys/fs/fuse/connections ]] && ! mountpoint -q /sys/fs/fuse/connections; then
		mount -t fusectl fusectl /sys/fs/fuse/connections
	fi
	mount --make-rshared /
}

cgroup_roots() { findmnt -nr -t cgroup,cgroup2 -o TARGET; }

make_cgroups() {
	local root file
	for root in $(cgroup_roots); do
		mkdir -p "$root/$CGROUP"
		# A new cpuset of cgroup v1 has no CPU to hand down.
		for file in cpuset.cpus cpuset.mems; do
			[[ ! -e $root/$file ]] || cat "$root/$file" >"$root/$CGROUP/$file"
		done
	done
}

remove_cgroups() {
	local root
	for root in $(cgroup_roots); do
		[[ ! -d $root/$CGROUP ]] || find "$root/$CGROUP" -depth -type d -delete || return
	done
}

# Lists the loop devices on the lab's images, and those stacked on them, the topmost first. The
# kubelet stacks one on each raw block volume. Numbers tell them from the machine's own; a path cannot.
lab_loops() {
	local name number backing inode file grew=1 found=()
	local -A ours=()
	while ((grew)); do
		grew=0
		while read -r name number backing inode file; do
			[[ -z ${ours[$number]:-} ]] || continue
			[[ $file == "$DIR"/* || ${ours[$backing]:-} || ${ours[$backing/$inode]:-} ]] || continue
			ours[$number]=1 ours[$(stat -c %Hd:%Ld/%i "$name")]=1 grew=1
			found=("$name" "${found[@]}")
		done < <(losetup -nl -O NAME,MAJ:MIN,BACK-MAJ:MIN,BACK-INO,BACK-FILE)
	done
	echo "${found[@]}"
}

# The kubelet rewrites these machine-wide settings; show it the values that it wants instead.
shield_sysctls() {
	local pair
	for pair in vm/overcommit_memory=1 vm/panic_on_oom=0 kernel/panic=10 kernel/panic_on_oops=1 \
		kernel/keys/root_maxkeys=1000000 kernel/keys/root_maxbytes=25000000; do
		[[ -e /proc/sys/${pair%=*} ]] || continue
		echo "${pair#*=}" >"/run/sysctl.${pair//[\/=]/_}"
		mount --bind "/run/sysctl.${pair//[\/=]/_}" "/proc/sys/${pair%=*}"
	done
}

# Pods sit on a bridge inside the node's namespace; the Service address is an alias on it.
make_network() {
	hostname "$NODE"
	ip link set lo up
	# Left alone, a bridge takes its address from its ports, and pods lose their gateway as others come and go.
	ip link add cni0 address "$(printf 02:00:00:00:00:%02x "$N")" type bridge
	ip addr add "10.244.$N.1/24" dev cni0
	ip link set cni0 up
	echo 1 >/proc/sys/net/ipv4/ip_forward
	if ((N == 0)); then
		ip addr add 10.96.0.1/32 dev cni0
	else
		wait_for "the link to the first node" ip addr add "10.245.$N.2/30" dev uplink
		ip link set uplink up
		ip route add default via "10.245.$N.1"
	fi
	mkdir -p "$DIR/cni"
	cat >"$DIR/cni/10-lab.conflist" <<-JSON
		{"cniVersion": "1.0.0", "name": "lab", "plugins": [{"type": "bridge", "bridge": "cni0", "isGateway": true,
		  "ipam": {"type": "host-local", "subnet": "10.244.$N.0/24", "routes": [{"dst": "0.0.0.0/0"}]}}]}
	JSON
}

link_to_first_node() {
	wait_for "the node's first process" init_pid
	nsenter -t "$(N=0 "$SELF" pid)" -n sh -ec "
		ip link add node$N type veth peer name uplink netns $(init_pid)
		ip addr add 10.245.$N.1/30 dev node$N
		ip link set node$N up
		ip route add 10.244.$N.0/24 via 10.245.$N.2"
}

# is_at_least MINOR succeeds for that version of Kubernetes 1, and for later ones.
is_at_least() { (($(kubeadm version -o short | cut -d. -f2) >= $1)); }

kubeadm_phase() {
	local api=v1beta4 keys='encryptionAlgorithm: ECDSA-P256'
	is_at_least 31 || api=v1beta3 keys='featureGates: {PublicKeysECDSA: true}'
	cat >"$DIR/kubeadm.yaml" <<-YAML
		apiVersion: kubeadm.k8s.io/$api
		kind: InitConfiguration
		localAPIEndpoint: {advertiseAddress: 10.244.0.1, bindPort: 443}
		nodeRegistration: {criSocket: "unix:///run/containerd/containerd.sock"}
		---
		apiVersion: kubeadm.k8s.io/$api
		kind: ClusterConfiguration
		kubernetesVersion: $(kubeadm version -o short | cut -d- -f1)
		certificatesDir: $FIRST/pki
		$keys
		apiServer: {certSANs: [127.0.0.1]}
	YAML
	kubeadm init phase "$@" --config "$DIR/kubeadm.yaml" >>"$DIR/logs/kubeadm.log"
}

start_control_plane() {
	local pki=$FIRST/pki conf gates=()
	! is_at_least 31 || gates=(--feature-gates ImageVolume=true)
	kubeadm_phase certs all
	for conf in super-admin controller-manager scheduler; do
		kubeadm_phase kubeconfig $conf --kubeconfig-dir "$DIR"
	done
	mv "$DIR/super-admin.conf" "$KUBECONFIG"
	printf 'apiVersion: audit.k8s.io/v1\nkind: Policy\nomitStages: [RequestReceived]\nrules: [{level: Metadata, userGroups: ["system:serviceaccounts"]}]\n' >"$DIR/audit.yaml"

	start etcd etcd --data-dir /run/etcd --listen-client-urls http://127.0.0.1:2379 \
		--advertise-client-urls http://127.0.0.1:2379 --listen-peer-urls http://127.0.0.1:2380
	start apiserver kube-apiserver --etcd-servers http://127.0.0.1:2379 --secure-port 443 --advertise-address 10.244.0.1 \
		--service-cluster-ip-range 10.96.0.0/24 --allow-privileged --authorization-mode Node,RBAC \
		--enable-admission-plugins NodeRestriction "${gates[@]}" --client-ca-file "$pki/ca.crt" \
		--tls-cert-file "$pki/apiserver.crt" --tls-private-key-file "$pki/apiserver.key" \
		--kubelet-client-certificate "$pki/apiserver-kubelet-client.crt" --kubelet-client-key "$pki/apiserver-kubelet-client.key" \
		--kubelet-preferred-address-types InternalIP --service-account-issuer https://kubernetes.default.svc \
		--service-account-key-file "$pki/sa.pub" --service-account-signing-key-file "$pki/sa.key" \
		--audit-policy-file "$DIR/audit.yaml" --audit-log-path "$DIR/logs/audit.log"
	wait_for "the API server" kubectl get --raw /readyz
	kubectl create clusterrolebinding lab-apiserver --clusterrole system:kubelet-api-admin --user kube-apiserver-kubelet-client >/dev/null
	start controller-manager kube-controller-manager --kubeconfig "$DIR/controller-manager.conf" --leader-elect=false \
		--secure-port 0 --use-service-account-credentials --root-ca-file "$pki/ca.crt" \
		--service-account-private-key-file "$pki/sa.key" --flex-volume-plugin-dir /run/flex
	start scheduler kube-scheduler --kubeconfig "$DIR/scheduler.conf" --leader-elect=false --secure-port 0
}

# One image, lab.local/busybox:1, serves as the pause image and as the test workload.
import_busybox() {
	local dir=$DIR/image
	mkdir -p "$dir"/root/{bin,tmp}
	cp /bin/busybox "$dir/root/bin/"
	for applet in $(/bin/busybox --list); do [[ $applet == busybox ]] || ln -s busybox "$dir/root/bin/$applet"; done
	tar -C "$dir/root" -cf "$dir/layer.tar" .
	cat >"$dir/config.json" <<-JSON
		{"architecture": "$(dpkg --print-architecture)", "os": "linux",
		 "config": {"Env": ["PATH=/bin"], "Cmd": ["sh", "-c", "trap exit TERM; sleep 999999 & wait"]},
		 "rootfs": {"type": "layers", "diff_ids": ["sha256:$(sha256sum <"$dir/layer.tar" | cut -d' ' -f1)"]}}
	JSON
	echo '[{"Config": "config.json", "RepoTags": ["lab.local/busybox:1"], "Layers": ["layer.tar"]}]' >"$dir/manifest.json"
	tar -C "$dir" -cf - manifest.json config.json layer.tar | ctr images import - >/dev/null
}

start_runtime() {
	# Without CAP_SYS_RESOURCE a process cannot lower its OOM score, hence the two OOM settings.
	cat >"$DIR/containerd.toml" <<-TOML
		version = 2
		[plugins."io.containerd.internal.v1.opt"]
		path = "/run/containerd-opt"
		[plugins."io.containerd.grpc.v1.cri"]
		sandbox_image = "lab.local/busybox:1"
		restrict_oom_score_adj = true
		disable_apparmor = true
		[plugins."io.containerd.grpc.v1.cri".cni]
		bin_dir = "/usr/lib/cni"
		conf_dir = "$DIR/cni"
		[plugins."io.containerd.snapshotter.v1.overlayfs"]
		root_path = "${SNAPSHOT_DISK:+$DIR/snapshots}"
	TOML
	start containerd containerd --config "$DIR/containerd.toml"
	wait_for containerd ctr version
	import_busybox
}

start_kubelet() {
	kubeadm_phase kubeconfig kubelet --kubeconfig-dir "$DIR"
	cat >"$DIR/kubelet.yaml" <<-YAML
		apiVersion: kubelet.config.k8s.io/v1beta1
		kind: KubeletConfiguration
		authentication: {x509: {clientCAFile: $FIRST/pki/ca.crt}}
		cgroupDriver: cgroupfs
		cgroupRoot: /$CGROUP
		failSwapOn: false
		oomScoreAdj: $(cat /proc/self/oom_score_adj)
		makeIPTablesUtilChains: false
		resolvConf: ""
		volumePluginDir: /run/flex
		${KUBELET_EXTRA:-}
	YAML
	start kubelet kubelet --config "$DIR/kubelet.yaml" --kubeconfig "$DIR/kubelet.conf" --node-ip "10.244.$N.1" --v 2
}

# Prints the machine's id for the node's first process.
init_pid() {
	local pid
	pid=$(cat "$DIR/unshare.pid" 2>/dev/null) && grep -qs -- --kill-child "/proc/$pid/cmdline" && pgrep -P "$pid"
}

on_node() {
	local init
	init=$(init_pid) || { echo "node.sh: $NODE is not up" >&2; return 1; }
	nsenter -t "$init" -m -n -p -i -u --wdns="$PWD" -- "$@"
}

# A frozen disk would keep its writers, and so the whole node, from dying.
thaw_disks() {
	local loop dir
	for loop in "$@"; do
		dir=$(on_node findmnt -nf -o TARGET --source "$loop") || continue
		on_node fsfreeze --unfreeze "$dir" 2>/dev/null || true
	done
}

# The logs stay until the next start.
down() {
	local init loops loop other
	if ((N == 0)); then
		for other in "$LAB"/lab-node-*/services; do
			other=${other%/services}
			[[ ! -d $other ]] || N=${other##*-} "$SELF" down
		done
	fi
	[[ -d $DIR/services ]] || return 0
	rm -f "$DIR/failed"
	if init=$(init_pid); then
		read -ra loops < <(lab_loops)
		thaw_disks "${loops[@]}"
		kill -KILL "$init"
		wait_for "the node to stop" test ! -e "/proc/$init"
	fi
	for loop in $(lab_loops); do losetup -d "$loop" 2>/dev/null || true; done
	wait_for "the cgroups to empty" remove_cgroups
	find "$DIR" -mindepth 1 -maxdepth 1 ! -name logs -exec rm -rf --one-file-system {} +
}

up() {
	check_machine
	down
	[[ -z $(find "$DIR" -mindepth 1 -maxdepth 1 ! -name logs 2>/dev/null) ]] || die "$DIR holds files that are not the lab's"
	rm -rf "$DIR/logs"
	mkdir -p "$DIR"/{logs,services}
	(cd / && exec setsid unshare --mount --pid --net --ipc --uts --fork --kill-child --mount-proc "$SELF" init) \
		</dev/null >"$DIR/logs/init.log" 2>&1 &
	echo $! >"$DIR/unshare.pid"
	((N == 0)) || link_to_first_node
	wait_for "the kubelet to start" test -s "$DIR/services/kubelet.pid"
	wait_for "the node" on_node kubectl get "node/$NODE"
	wait_for "the node to be Ready" on_node kubectl wait --for=condition=Ready "node/$NODE" --timeout=20s
	wait_for "the default service account" on_node kubectl get serviceaccount/default
	echo "$NODE is Ready after ${SECONDS}s"
}

init() {
	(($$ == 1)) || die "init is for up to call"
	trap 'touch "$DIR/failed"' EXIT
	make_mounts
	make_cgroups
	shield_sysctls
	make_network
	start_runtime
	((N > 0)) || start_control_plane
	start_kubelet
	while :; do sleep 3600 & wait $! || true; done
}

case ${1:-} in
install) install_programs ;;
up | down | init) "$1" ;;
pid) init_pid ;;
exec) on_node "${@:2}" ;;
start | stop | kill | freeze | thaw) on_node "$SELF" "inside-$1" "${2:?name a service}" "${@:3}" ;;
inside-start) start "${@:2}" ;;
inside-stop) signal TERM "$2" ;;
inside-kill) signal KILL "$2" ;;
inside-freeze) signal STOP "$2" ;;
inside-thaw) signal CONT "$2" ;;
*)
	sed -n '2,/^set /s/^# \?//p' "$0" >&2
	exit 2
	;;
esac
