# Save as .github/workflows/performance.yml, and put pytest-pmu's repository in the place of OWNER/pytest-pmu.
name: performance
on:
  pull_request:
  merge_group: # or a merge queue would wait for this check for ever
  push: { branches: [main] } # fills the cache that pull requests read
permissions:
  contents: read
  pull-requests: write # for the comment
jobs:
  gate:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
      - uses: actions/setup-python@5fda3b95a4ea91299a34e894583c3862153e4b97 # v7.0.0
        with:
          python-version: "3.13"
      - uses: OWNER/pytest-pmu@main
