#!/usr/bin/env bash
# The body of `make demo-mesh`, which starts the cluster that it runs in.
set -euo pipefail

# This uninstalls Istio, so it must never meet a cluster of yours.
if [[ $(kubectl config current-context 2>/dev/null) != kubetest ]]; then
	echo "run this with: make demo-mesh" >&2
	exit 1
fi

show() {
	printf '\n$ %s\n' "$*"
	"$@"
}

echo "The API server and the charts are real. A stand-in plays the node and istiod."
show kubectl mesh install --charts build/charts
show kubectl mesh install --charts build/charts
show helm list -n istio-system
show kubectl mesh status
show kubectl mesh check
show kubectl mesh uninstall --purge --yes
