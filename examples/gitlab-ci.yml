# Add to .gitlab-ci.yml, and set the paths and the install URL.
rehearsal:
  image: python:3.13
  rules:
    - if: $CI_PIPELINE_SOURCE == "merge_request_event"
      changes: ["db/migrations/**/*"]
  variables:
    GIT_DEPTH: "0" # to find where the branch began
  before_script:
    - pip install --quiet "git+https://git.example.com/YOUR-ORG/rehearsal.git@COMMIT"
    - git fetch --quiet origin "$CI_MERGE_REQUEST_TARGET_BRANCH_NAME"
  script:
    - rehearsal check --since FETCH_HEAD --out rehearsal-reports
  artifacts:
    when: always
    expose_as: Rehearsal
    paths: [rehearsal-reports/]
