# Save as .github/workflows/performance.yml, and put pytest-pmu's repository in the place of OWNER/pytest-pmu.
name: performance
on: pull_request

permissions:
  contents: read
  pull-requests: write # for the comment

jobs:
  gate:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.13"
      - uses: OWNER/pytest-pmu@main
