#!/usr/bin/env bash
# Lints action.yml and the workflows of docs/ci.md, and runs the action's script on stand-in engines.
# Its argument is the plan binary. actionlint, shellcheck and jq must be on PATH.
set -euo pipefail
root=$(realpath "$(dirname "$0")/..")
PATH=$(dirname "$(realpath "$1")"):$PATH
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"

# actionlint checks an action through the workflows that use it, which have it checked out at ./plan.
git init --quiet .
mkdir -p plan .github/workflows
cp -r "$root/action.yml" "$root/action" plan
awk '/^```$/ { file = "" } file { print > file } /^```yaml$/ { file = ".github/workflows/" ++count ".yml" }' "$root/docs/ci.md"
[ "$(grep -l 'uses: ./plan$' .github/workflows/*.yml | wc -l)" -ge 2 ]
actionlint
shellcheck plan/action/gate.sh

for side in old slow; do
    install -D "$root/tests/fixtures/llama-bench.sh" $side/llama-bench
    printf '%s\n' '-d, --n-depth <n>' '-fa, --flash-attn <on|off|auto>' '--no-warmup' >$side/help.txt
done
sed -i 's/^depth=0 /STEP_NS=1250000000 &/' slow/llama-bench
echo weights >m.gguf
export PLAN_CACHE=$scratch/cache GITHUB_OUTPUT=$scratch/output GITHUB_STEP_SUMMARY=$scratch/summary
export GATE_PLAN='' GATE_OLD=old GATE_NEW=slow GATE_MODEL=m.gguf GATE_BUILD='' GATE_ARGUMENTS='' GATE_ALLOW_NOISE=false

# Runs the gate with the variables that follow, and checks its exit code, its verdict and its summary.
expect() {
    local wanted=$1 verdict=$2 words=$3 code=0
    rm -rf run output summary
    env GATE_FOLDER=run "${@:4}" plan/action/gate.sh >log 2>&1 || code=$?
    if [ $code != "$wanted" ] || ! grep -qx "verdict=$verdict" output || ! grep -qF "$words" summary; then
        echo "The gate exited with $code for: $*" && cat log output summary && exit 1
    fi
}
expect 1 fail 'slow is slower than old'
expect 0 pass 'old is faster than slow' GATE_OLD=slow GATE_NEW=old
expect 3 undecided 'It is not known' GATE_ARGUMENTS=$'--budget 1ms\n--threads 1'
expect 0 undecided 'It is not known' GATE_ARGUMENTS='--budget 1ms' GATE_ALLOW_NOISE=true
expect 2 error 'No run was completed' GATE_MODEL=absent.gguf GATE_ALLOW_NOISE=true
plan compare old slow --model m.gguf --print >gate.kdl
expect 1 fail 'slow is slower than old' GATE_PLAN=gate.kdl GATE_OLD='' GATE_NEW='' GATE_MODEL=''
echo "The action and its workflows are in order."
