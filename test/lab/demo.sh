#!/usr/bin/env bash
# Starts the lab, deploys the image, jams a volume, and shows what Plimsoll makes of it.
set -euo pipefail
cd "$(dirname "$0")/../.."

exec 9>/var/tmp/plimsoll-lab.lock
flock -n 9 || { echo "Waiting for another lab to stop."; flock 9; }

lab() { test/lab/node.sh "$@" 9>&-; }
node() { lab exec "$@"; }
say() { printf '\n# %s\n' "$*"; }
show() { printf '\n$ %s\n' "$*"; node "$@"; }
plimsoll() { printf '\n$ kubectl plimsoll %s\n' "$*"; node "$PWD/bin/kubectl-plimsoll" --as on-call "$@"; }
trap 'lab down' EXIT

say "Starting a Kubernetes node in namespaces of its own."
KUBELET_EXTRA="nodeStatusUpdateFrequency: 2s" lab up

say "Deploying Plimsoll. A volume counts as stuck after 10 s here; the default is 2 min."
node ctr images import dist/plimsoll.tar >/dev/null
sed 's/--stuck-after=.*/--stuck-after=10s/' deploy/plimsoll.yaml | node kubectl apply -f - >/dev/null

say "The person on call gets the roles plimsoll-reader, and no other right."
node kubectl create clusterrolebinding on-call --clusterrole plimsoll-reader --user on-call >/dev/null
node kubectl -n plimsoll create rolebinding on-call --role plimsoll-reader --user on-call >/dev/null

say "Starting a pod with a volume."
disks=$(realpath "${LAB:-/var/tmp/plimsoll-lab}")/lab-node
truncate -s 64M "$disks/orders.img"
lab start csi "$PWD/bin/csidriver" -dir "$disks"
node kubectl apply -f test/lab/demo.yaml >/dev/null
node kubectl wait --for=condition=Ready pod/db-0 --timeout=2m
node kubectl -n plimsoll rollout status ds/plimsoll --timeout=2m

say "A log shipper on the host opens a file in the volume. Then the pod is deleted."
uid=$(node kubectl get pod db-0 -o 'jsonpath={.metadata.uid}')
lab start shipper tail -f "/var/lib/kubelet/pods/$uid/volumes/kubernetes.io~csi/pv-orders/mount/db.log"
show kubectl delete pod db-0 --wait=false
node kubectl wait --for=condition=VolumeUnmountStuck node/lab-node --timeout=2m >/dev/null

say "Kubernetes shows a pod that does not go."
show kubectl get pod db-0

say "Plimsoll says why."
plimsoll why default/orders

say "The shipper stops, and the volume lets go."
lab stop shipper
node kubectl wait --for=condition=VolumeUnmountStuck=False node/lab-node --timeout=3m >/dev/null

say "The morning after, the node remembers."
sleep 2
plimsoll history lab-node
plimsoll nodes
