#!/usr/bin/env bash
# Rewrites pins.txt, the exact versions that CI and the Lambda bundles install.
set -euo pipefail
cd "$(dirname "$0")/.."
uv export --quiet --all-extras --all-groups --no-hashes --no-annotate --no-header \
  --no-emit-project --output-file infra/pins.txt "$@" >/dev/null
