# Add to .gitlab-ci.yml, and put pytest-pmu's git URL in the place of OWNER/pytest-pmu.
# For the comment, set the variable PMU_TOKEN to a project access token with the scope api.
performance:
  image: python:3.13
  rules:
    - if: $CI_PIPELINE_SOURCE == "merge_request_event"
  before_script:
    - apt-get update && apt-get install -y valgrind gcc libc6-dev
    - pip install -e . "pytest-pmu @ git+https://github.com/OWNER/pytest-pmu"
  script:
    - pytest-pmu ci
  cache: { key: pytest-pmu, paths: [.pmu/cache], when: always }
  artifacts:
    when: always
    expose_as: performance report
    paths: [pmu-report/pmu.html]
    reports: { codequality: pmu-report/code-quality.json }
