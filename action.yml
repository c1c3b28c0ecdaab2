name: plan benchmark gate
description: Measures until it knows whether a change is slower, and writes the answer to the job summary
inputs:
  plan:
    description: A plan file with a `compare` phase. Give this, or `old` and `new`
    required: false
  old:
    description: The baseline, which is a git revision, a folder of programs or a server's URL
    required: false
  new:
    description: The side that is held against it
    required: false
  model:
    description: With `old` and `new`, a file, a hub name, or the model's name on the servers
    required: false
  build:
    description: With revisions, the shell command that builds one
    required: false
  arguments:
    description: Further flags for `plan run` or `plan compare`, which are split at spaces and line breaks
    required: false
  allow-noise:
    description: If "true", a verdict that only noise left undecided is a warning, and does not fail the job
    default: "false"
  working-directory:
    description: The folder to run in
    default: .
  out:
    description: The folder for the run, which must not exist yet
    default: ${{ runner.temp }}/plan-run
outputs:
  verdict:
    description: One of pass, fail, undecided and error
    value: ${{ steps.gate.outputs.verdict }}
  run:
    description: The run's folder
    value: ${{ steps.gate.outputs.run }}
runs:
  using: composite
  steps:
    - name: Install plan, unless it is on PATH
      shell: bash
      run: |
        command -v plan && exit
        cargo install --locked --path "$GITHUB_ACTION_PATH" --root "$RUNNER_TEMP/plan"
        echo "$RUNNER_TEMP/plan/bin" >> "$GITHUB_PATH"
    - name: Measure
      id: gate
      shell: bash
      working-directory: ${{ inputs.working-directory }}
      # The inputs travel as variables, so that the name of a branch cannot become a command.
      env:
        GATE_PLAN: ${{ inputs.plan }}
        GATE_OLD: ${{ inputs.old }}
        GATE_NEW: ${{ inputs.new }}
        GATE_MODEL: ${{ inputs.model }}
        GATE_BUILD: ${{ inputs.build }}
        GATE_ARGUMENTS: ${{ inputs.arguments }}
        GATE_ALLOW_NOISE: ${{ inputs.allow-noise }}
        GATE_FOLDER: ${{ inputs.out }}
      run: '"$GITHUB_ACTION_PATH/action/gate.sh"'
