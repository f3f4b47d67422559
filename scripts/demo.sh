#!/usr/bin/env bash
# The whole story on sample_space/, with a store of its own so that every showing starts afresh.
set -euo pipefail
cd "$(dirname "$0")/../sample_space"
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
export SPACEKIT_STORE="$scratch/store.db"
unset SPACEKIT_SPACE SPACEKIT_INSTANCE
cp -R memory "$scratch/memory"

step() { printf '\n== %s\n' "$1"; }
show() { printf '$ %s\n' "$1"; eval "$1"; }
notes="sed -n '/<memory name=\"customer-notes\"/,/<\\/memory>/p'"

step "Who reads and who writes what"
show "spacekit list"

step "A run reads: instructions, the protocol, then the seeds"
show "spacekit prompt support --context contract_id=88"

step "The agent remembers a fact about contract 88"
show "spacekit remember support 'Prefers email.' --key contact --context contract_id=88"

step "That left a trace"
show "spacekit trace"

step "The next run, in another process, sees the fact"
show "spacekit prompt support --context contract_id=88 | $notes"

step "Another contract does not"
show "spacekit prompt support --context contract_id=99 | $notes"

step "Nor does another instance"
show "spacekit prompt support --context contract_id=88 --instance prod-eu | $notes"

step "Every run of this instance was traced"
show "spacekit trace --list"

step "The seed is unchanged"
diff -r memory "$scratch/memory"
echo "memory/ is byte for byte what it was."
