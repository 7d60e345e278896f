name: genesis-probe
description: Run a plan or audit MCP servers, and publish the result as the job's summary.

inputs:
  plan:
    description: A plan to run. Without one, the MCP servers of `config` are audited.
    default: ""
  config:
    description: The MCP configuration to audit. By default, the project's own.
    default: ""
  lock:
    description: A lock file. The step fails if behaviour has drifted from it.
    default: ""
  flags:
    description: More flags for `run` or `audit`, one word on each line.
    default: ""

outputs:
  status:
    description: The exit status of genesis-probe.
    value: ${{ steps.probe.outputs.status }}
  folder:
    description: The folder of `summary.md`, and of a plan's `receipt.json`.
    value: ${{ runner.temp }}/genesis-probe-results

runs:
  using: composite
  steps:
    - name: Install genesis-probe
      shell: bash
      run: |
        python3 -m venv "$RUNNER_TEMP/genesis-probe"
        "$RUNNER_TEMP/genesis-probe/bin/pip" install --quiet "$GITHUB_ACTION_PATH/../../.."

    # Inputs reach the script as variables, so that none of their text runs as a command.
    - name: Run it and publish the summary
      id: probe
      shell: bash
      env:
        PLAN: ${{ inputs.plan }}
        CONFIG: ${{ inputs.config }}
        LOCK: ${{ inputs.lock }}
        FLAGS: ${{ inputs.flags }}
      run: bash "$GITHUB_ACTION_PATH/probe.sh"
