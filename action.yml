name: Rehearsal
description: Run a pull request's PostgreSQL migrations beside the SQL of the base branch.

inputs:
  since:
    description: The revision that stands for what is deployed. The checkout has to include it.
    default: HEAD^1 # the base branch, in the merge commit of a pull request
  migrations:
    description: The folder of migrations, if rehearsal.toml does not name it.
    default: ""
  working-directory:
    description: The folder of rehearsal.toml.
    default: .
  sarif:
    description: A file to write the findings to, as SARIF.
    default: ""
  extras:
    description: Extras of the package to install, such as dbt.
    default: ""

runs:
  using: composite
  steps:
    - id: python
      uses: actions/setup-python@v5
      with:
        python-version: "3.13"
        update-environment: false
    - name: Install Rehearsal
      shell: bash
      env:
        PYTHON: ${{ steps.python.outputs.python-path }}
        EXTRAS: ${{ inputs.extras }}
      run: |
        "$PYTHON" -m venv "$RUNNER_TEMP/rehearsal"
        "$RUNNER_TEMP/rehearsal/bin/pip" install --quiet \
          --constraint "$GITHUB_ACTION_PATH/constraints.txt" "$GITHUB_ACTION_PATH${EXTRAS:+[$EXTRAS]}"
    - name: Check the migrations
      shell: bash
      working-directory: ${{ inputs.working-directory }}
      env:
        SINCE: ${{ inputs.since }}
        MIGRATIONS: ${{ inputs.migrations }}
        SARIF: ${{ inputs.sarif }}
      run: |
        "$RUNNER_TEMP/rehearsal/bin/rehearsal" check --since "$SINCE" --annotate --markdown \
          ${SARIF:+--sarif "$SARIF"} ${MIGRATIONS:+-- "$MIGRATIONS"} >> "$GITHUB_STEP_SUMMARY"
