#!/bin/sh
# Renders the plain manifests from the chart, into the folder that is given or else beside this file.
set -eu
deploy=$(dirname "$0")
out=${1:-$deploy}

render() {
	file=$1
	shift
	text=$("${HELM:-helm}" template plimsoll "$deploy/chart" --namespace plimsoll --no-hooks "$@")
	echo "# Rendered from deploy/chart by \`make manifests\`." >"$out/$file"
	printf '%s\n' "$text" | sed '1d; /^# Source: /d; /^$/d' >>"$out/$file"
}

render plimsoll.yaml --set createNamespace=true,observer.enabled=false
render observer.yaml --show-only templates/observer.yaml
render enforce.yaml --set eviction.mode=enforce --show-only templates/enforce.yaml
