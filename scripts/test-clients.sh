#!/usr/bin/env bash
# Run the tests that drive real coding agents, in a network namespace with nothing but loopback.
# $1 is the virtual environment, into which the clients are installed. The rest is pytest's command.
set -euo pipefail
folder=$(cd "$1" && pwd)/clients
shift
packages=(
    @openai/codex@0.177.3 @google/gemini-cli@0.72.0
    @anthropic-ai/claude-code@2.1.358 @github/copilot@1.0.102
)

for program in npm unshare ip; do
    command -v "$program" >/dev/null || { echo "These tests need $program, on Linux." >&2; exit 1; }
done
if [ "$(cat "$folder/installed" 2>/dev/null)" != "${packages[*]}" ]; then
    npm install --prefix "$folder" --ignore-scripts --no-audit --no-fund --no-update-notifier \
        "${packages[@]}"
    echo "${packages[*]}" >"$folder/installed"
fi

export CLIENT_PROGRAMS=$folder/node_modules/.bin
unshare --map-root-user --net bash -c 'ip link set lo up && exec "$@"' bash "$@"
