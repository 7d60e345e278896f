#!/usr/bin/env bash
# Runs PLAN, or else audits CONFIG. Publishes the summary whatever the result, and exits with it.
set -euo pipefail
probe=$RUNNER_TEMP/genesis-probe/bin/genesis-probe
results=$RUNNER_TEMP/genesis-probe-results
rm -rf "$results" && mkdir "$results"
mapfile -t flags < <(grep . <<<"$FLAGS")
[ -z "$LOCK" ] || flags+=("--lock=$LOCK")

# A child's text must not be taken for a command to the workflow.
pause=$(od -An -N16 -tx1 /dev/urandom | tr -d ' ')
echo "::stop-commands::$pause"
status=0
if [ -n "$PLAN" ]; then
    "$probe" fetch "$PLAN" &&
        "$probe" run "$PLAN" --level confined --receipt "$results/receipt.json" "${flags[@]}" ||
        status=$?
    if [ -f "$results/receipt.json" ]; then
        "$probe" receipts report "$results/receipt.json" >"$results/summary.md" || true
    fi
else
    "$probe" audit ${CONFIG:+"$CONFIG"} --output "$results/summary.md" "${flags[@]}" || status=$?
fi
echo "::$pause::"

[ -s "$results/summary.md" ] ||
    echo "genesis-probe gave no result (exit status $status); see the log." >"$results/summary.md"
cat "$results/summary.md" >>"$GITHUB_STEP_SUMMARY"
echo "status=$status" >>"$GITHUB_OUTPUT"
exit "$status"
