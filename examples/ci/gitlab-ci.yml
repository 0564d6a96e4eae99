# Add to .gitlab-ci.yml, and put pytest-pmu's git URL in the place of OWNER/pytest-pmu.
# For the comment, set the variable PMU_TOKEN to a project access token with the scope api.
# Mask it, but do not protect it: a merge request does not get protected variables.
performance:
  image: python:3.13
  rules:
    - if: $CI_PIPELINE_SOURCE == "merge_request_event"
  before_script:
    - apt-get update && apt-get install -y valgrind gcc libc6-dev
    - python -m venv /tmp/environment && . /tmp/environment/bin/activate
    - pip install "pytest-pmu @ git+https://github.com/OWNER/pytest-pmu"
  script:
    - pytest-pmu install
    - pytest-pmu ci --install=auto
  cache: { key: pytest-pmu, paths: [.pmu/cache], when: always }
  artifacts:
    when: always
    expose_as: performance report
    paths: [pmu-report/pmu.html]
    reports: { codequality: pmu-report/code-quality.json }
