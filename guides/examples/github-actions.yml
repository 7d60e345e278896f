# Run the tests under genesis-probe, publish the receipt, and explain a failure.
#
# Copy this to .github/workflows/, and fill in GENESIS_PROBE_SOURCE.
name: Isolation

env:
  # What pip should install: a git URL pinned to a commit (git+https://HOST/PATH.git@COMMIT), or a
  # path in your checkout (./vendor/genesis-probe). The project is not on PyPI. Write it here, not in
  # a repository variable: a pull request from a fork does not get those.
  GENESIS_PROBE_SOURCE: ""

on:
  push:
    branches: [main]
  pull_request:
  workflow_dispatch:
    inputs:
      diagnose:
        description: Print the private report (real paths and log tails) in the job's log
        type: boolean
        default: false

permissions:
  contents: read

jobs:
  probe:
    runs-on: ubuntu-24.04
    timeout-minutes: 20
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false

      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"

      - name: Install genesis-probe
        run: |
          : "${GENESIS_PROBE_SOURCE:?fill it in at the top of this workflow}"
          python -m venv "$RUNNER_TEMP/probe"
          "$RUNNER_TEMP/probe/bin/pip" install "$GENESIS_PROBE_SOURCE"
          mkdir "$RUNNER_TEMP/bin"
          ln -s "$RUNNER_TEMP/probe/bin/genesis-probe" "$RUNNER_TEMP/bin/"
          echo "$RUNNER_TEMP/bin" >>"$GITHUB_PATH"

      # Install your project's dependencies here: under the probe there is no network.

      # Put your own command after `--`, or name a plan. Both files go outside the checkout, so
      # that the receipt can say that the commit was clean.
      - name: Run under the probe
        run: |
          mkdir "$RUNNER_TEMP/public"
          genesis-probe run --level confined \
            --receipt "$RUNNER_TEMP/public/receipt.json" \
            --private-report "$RUNNER_TEMP/private-report.txt" \
            -- python -m unittest

      - name: Demand an isolated success on this commit
        run: |
          genesis-probe receipts accept --policy isolation --commit "$GITHUB_SHA" \
            receipt="$RUNNER_TEMP/public/receipt.json"

      # A receipt holds no path, log line or secret, so it is published after a failure too.
      - name: Summarise the receipt
        if: ${{ !cancelled() }}
        run: |
          cd "$RUNNER_TEMP/public"
          genesis-probe receipts report receipt.json >>"$GITHUB_STEP_SUMMARY"
          genesis-probe receipts report receipt.json --output report.html

      - name: Publish the receipt
        if: ${{ !cancelled() }}
        uses: actions/upload-artifact@v4
        with:
          name: receipt
          path: ${{ runner.temp }}/public

      # The receipt names the code, the phase and the child. `doctor` explains a blocked run.
      - name: Explain the failure
        if: ${{ failure() }}
        run: |
          genesis-probe receipts show "$RUNNER_TEMP/public/receipt.json" || true
          genesis-probe doctor || true
          echo "For real paths and a suggested fix, re-run this job with debug logging."

      # Anyone who can read the log can read this, so it is printed only on request.
      - name: Print the private report
        if: ${{ failure() && (inputs.diagnose || runner.debug == '1') }}
        run: cat "$RUNNER_TEMP/private-report.txt"
