name: pytest-pmu
description: Fail the pull request that got slower, point at the line, and keep one comment up to date.
branding:
  icon: activity
  color: blue

inputs:
  args:
    description: The arguments for pytest, quoted as in a shell. By default, the marked tests, or all if none is marked.
    default: ""
  install:
    description: >-
      The command that installs the project into the active environment. `auto` follows its lock file or its
      requirements, with its own tool. `none` uses the job's own Python, as earlier steps left it.
    default: auto
  dependencies:
    description: Install each side by itself, so that a slower dependency or build fails the gate too.
    default: "true"
  against:
    description: The revision to compare with. By default, the base of the pull request or the push.
    default: ""
  comment:
    description: When to start the comment, `always`, `changes` or `never`.
    default: always
  name:
    description: Gives this job its own comment, cache and artifact. Set it in a matrix.
    default: ""
  working-directory:
    description: The project's folder.
    default: .
  valgrind:
    description: Install valgrind with apt-get if it is missing.
    default: "true"
  token:
    description: The token that writes the comment.
    default: ${{ github.token }}

# Inputs reach the scripts only as variables. Written into a script, their text would be run.
runs:
  using: composite
  steps:
    # In a container, the checkout belongs to the runner's user, and git refuses it to any other.
    - name: Let git read the checkout
      shell: bash
      run: |
        while IFS= read -r -d '' folder; do
          if ! git -C "$folder" rev-parse 2>/dev/null; then git config --global --add safe.directory "$folder"; fi
        done < <(command -v git >/dev/null && find "$GITHUB_WORKSPACE" -name .git -prune -printf '%h\0')

    - name: Install valgrind
      if: inputs.valgrind == 'true' && runner.os == 'Linux'
      shell: bash
      run: |
        if ! command -v valgrind >/dev/null || ! command -v cc >/dev/null; then
          as_root=(env DEBIAN_FRONTEND=noninteractive)
          [ "$EUID" = 0 ] || as_root=(sudo "${as_root[@]}")
          if ! "${as_root[@]}" apt-get --version >/dev/null 2>&1; then
            echo "::error::This job cannot run apt-get as root. Install valgrind, its headers and gcc before this step."
            exit 1
          fi
          "${as_root[@]}" apt-get -qq update
          "${as_root[@]}" apt-get -qq -y --no-install-recommends install valgrind gcc libc6-dev
        fi

    - name: Install the project and pytest-pmu
      shell: bash
      working-directory: ${{ inputs.working-directory }}
      env:
        INPUT_INSTALL: ${{ inputs.install }}
      run: |
        if ! python3 -c 'import sys; sys.exit(sys.version_info < (3, 11))'; then
          echo "::error::pytest-pmu needs Python 3.11 or later. Run actions/setup-python before it."
          exit 1
        fi
        if [ "$INPUT_INSTALL" != none ]; then
          export VIRTUAL_ENV="$RUNNER_TEMP/pmu-environment"
          python3 -m venv --clear "$VIRTUAL_ENV"
          export PATH="$VIRTUAL_ENV/bin:$PATH"
          project=$PWD
          (cd "$GITHUB_ACTION_PATH" && python3 -B -m pytest_pmu install --command="$INPUT_INSTALL" "$project")
        fi
        if python3 -c 'import pip' 2>/dev/null; then
          python3 -m pip install --quiet "$GITHUB_ACTION_PATH"
        else
          uv pip install --quiet --python "$(command -v python3)" "$GITHUB_ACTION_PATH"
        fi

    # A pull request can read its own caches and the default branch's, but a step restores only one.
    - name: Restore the default branch's results
      continue-on-error: true
      uses: actions/cache/restore@27d5ce7f107fe9357f9df03efb73ab90386fccae # v5.0.5
      with:
        path: "**/.pmu/cache"
        key: pytest-pmu-${{ github.job }}-${{ inputs.name }}-push-${{ github.run_id }}-${{ github.run_attempt }}
        restore-keys: pytest-pmu-${{ github.job }}-${{ inputs.name }}-push-

    - name: Restore the pull request's results
      if: github.event_name == 'pull_request'
      continue-on-error: true
      uses: actions/cache/restore@27d5ce7f107fe9357f9df03efb73ab90386fccae # v5.0.5
      with:
        path: "**/.pmu/cache"
        key: pytest-pmu-${{ github.job }}-${{ inputs.name }}-pull_request-${{ github.run_id }}-${{ github.run_attempt }}
        restore-keys: pytest-pmu-${{ github.job }}-${{ inputs.name }}-pull_request-

    - name: Compare with the base
      id: gate
      shell: bash
      working-directory: ${{ inputs.working-directory }}
      env:
        INPUT_AGAINST: ${{ inputs.against }}
        INPUT_ARGS: ${{ inputs.args }}
        INPUT_COMMENT: ${{ inputs.comment }}
        INPUT_DEPENDENCIES: ${{ inputs.dependencies }}
        INPUT_INSTALL: ${{ inputs.install }}
        INPUT_NAME: ${{ inputs.name }}
        PMU_TOKEN: ${{ inputs.token }}
      run: |
        trap 'mkdir -p .pmu/cache' EXIT  # or saving would warn, after a run that needed to measure nothing
        case "$INPUT_INSTALL" in
          none) install= ;;
          auto) install=auto ;;
          *) install="set -e; $INPUT_INSTALL" ;;
        esac
        [ "$INPUT_DEPENDENCIES" != false ] || install=
        [ "$INPUT_INSTALL" = none ] || export PATH="$RUNNER_TEMP/pmu-environment/bin:$PATH"
        python3 -P -m pytest_pmu ci --args="$INPUT_ARGS" --against="$INPUT_AGAINST" --install="$install" \
          --comment="$INPUT_COMMENT" --name="$INPUT_NAME" --reports="$RUNNER_TEMP/pmu-report"

    # A red run is the one that a second push follows, so its results are kept too.
    - name: Keep the base's results
      if: >-
        !cancelled() && steps.gate.outcome != 'skipped'
        && (github.event_name == 'push' || github.event_name == 'pull_request')
      continue-on-error: true
      uses: actions/cache/save@27d5ce7f107fe9357f9df03efb73ab90386fccae # v5.0.5
      with:
        path: "**/.pmu/cache"
        key: pytest-pmu-${{ github.job }}-${{ inputs.name }}-${{ github.event_name }}-${{ github.run_id }}-${{ github.run_attempt }}

    - name: Upload the report
      if: ${{ !cancelled() && steps.gate.outcome != 'skipped' }}
      uses: actions/upload-artifact@bbbca2ddaa5d8feaa63e36b76fdaad77386f024f # v7.0.0
      with:
        name: pmu-report${{ inputs.name && '-' }}${{ inputs.name }}
        path: ${{ runner.temp }}/pmu-report
        overwrite: true
