# Add to .gitlab-ci.yml, and put pytest-pmu's git URL in the place of OWNER/pytest-pmu.
performance:
  image: python:3.13
  rules:
    - if: $CI_PIPELINE_SOURCE == "merge_request_event"
  variables:
    GIT_DEPTH: "0" # the merge base must be in the clone
  before_script:
    - apt-get update && apt-get install -y valgrind gcc libc6-dev
    - pip install -e . "pytest-pmu @ git+https://github.com/OWNER/pytest-pmu"
  script:
    # The first variable is set in merged results pipelines. In a fork, origin/main is not the target's main.
    - >-
      pytest -m pmu --pmu-against="${CI_MERGE_REQUEST_TARGET_BRANCH_SHA:-$CI_MERGE_REQUEST_DIFF_BASE_SHA}"
      --pmu-report=pmu.html --junitxml=junit.xml
  artifacts:
    when: always
    expose_as: performance report
    paths: [pmu.html]
    reports:
      junit: junit.xml
