# Copy to .github/workflows/rehearsal.yml, and set the paths and where the action is.
name: Rehearsal

on:
  pull_request: # never pull_request_target: a migration is other people's text
    paths: ["db/migrations/**"]

permissions:
  contents: read

jobs:
  check:
    runs-on: ubuntu-latest
    timeout-minutes: 20
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 2 # the merge commit, and the base branch as its first parent
          persist-credentials: false
      - uses: YOUR-ORG/rehearsal@COMMIT
