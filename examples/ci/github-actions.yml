# Save as .github/workflows/performance.yml, and put pytest-pmu's git URL in the place of OWNER/pytest-pmu.
name: performance

on: pull_request

permissions:
  contents: read

jobs:
  gate:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0 # the merge base must be in the clone
      - uses: actions/setup-python@v5
        with:
          python-version: "3.13"
      - name: Install
        run: |
          sudo apt-get update && sudo apt-get install -y valgrind
          pip install -e . "pytest-pmu @ git+https://github.com/OWNER/pytest-pmu"
      - name: Compare with the code that this pull request is based on
        run: >-
          pytest -m pmu --pmu-against="merge-base:origin/$GITHUB_BASE_REF"
          --pmu-report=pmu.md --pmu-report=pmu.html
      - name: Show the verdict on the run's page
        if: ${{ !cancelled() && hashFiles('pmu.md') != '' }}
        run: cat pmu.md >> "$GITHUB_STEP_SUMMARY"
      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() }}
        with:
          name: pmu-report
          path: |
            pmu.html
            .pmu/*.pmu
          include-hidden-files: true # or the session in .pmu/ is left out
