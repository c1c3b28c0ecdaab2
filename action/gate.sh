#!/usr/bin/env bash
# The step of action.yml that measures. It writes the job's summary and outputs, and exits as plan does.
set -uo pipefail

read -r -d '' -a flags <<<"$GATE_ARGUMENTS"
flags+=("--out=$GATE_FOLDER")
if [ -n "$GATE_PLAN" ] && [ -z "$GATE_OLD$GATE_NEW$GATE_MODEL$GATE_BUILD" ]; then
    command=(run "${flags[@]}" -- "$GATE_PLAN")
elif [ -z "$GATE_PLAN" ] && [ -n "$GATE_OLD" ] && [ -n "$GATE_NEW" ]; then
    [ -z "$GATE_MODEL" ] || flags+=("--model=$GATE_MODEL")
    [ -z "$GATE_BUILD" ] || flags+=("--build=$GATE_BUILD")
    command=(compare "${flags[@]}" -- "$GATE_OLD" "$GATE_NEW")
else
    echo "::error::Give either plan, or old and new with their model and build."
    exit 2
fi
if [ -e "$GATE_FOLDER" ]; then
    echo "::error::The folder for the run exists. Give each use of this action its own out."
    exit 2
fi

plan "${command[@]}"
code=$?
case $code in
    0) verdict=pass ;;
    1) verdict=fail ;;
    3) verdict=undecided ;;
    *) verdict=error ;;
esac
printf 'verdict=%s\nrun=%s\n' "$verdict" "$(realpath -m -- "$GATE_FOLDER")" >>"$GITHUB_OUTPUT"

if [ ! -e "$GATE_FOLDER/run-hash" ]; then
    summary=$'### Benchmark verdict: none\n\nNo run was completed. The log of this step says why.'
elif [ -n "$GATE_PLAN" ]; then
    # A plan may have other phases and requirements too, which only its report shows.
    summary=$(plan report "$GATE_FOLDER" --format md)
else
    summary=$(plan diff "$GATE_FOLDER" --format md)
fi
printf '%s\n' "$summary" >>"$GITHUB_STEP_SUMMARY"

# Noise is the only cause if more time would decide all that is undecided.
only_noise='[.decisions[] | select(.decided | not)] | length > 0 and all(.more_seconds != null)'
if [ $code = 3 ] && [ "$GATE_ALLOW_NOISE" = true ] && plan report "$GATE_FOLDER" --format json | jq -e "$only_noise"; then
    echo "::warning::The timings were too noisy to judge within the budget."
    exit 0
fi
exit $code
