#!/bin/sh
# Drains a node from a workstation, and exits 0 only when its machine is safe to terminate.
#
#   drain-node.sh NODE [more flags for kubectl drain]
set -eu

node=${1:?name the node to drain}
shift
kubectl drain "$node" --ignore-daemonsets --delete-emptydir-data "$@"
exec plimsoll wait-detached --node-name "$node" --timeout 10m
