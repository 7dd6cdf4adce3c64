# Copy to .github/workflows/rehearsal.yml, and set the paths and the install URL.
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
    env:
      MIGRATIONS: db/migrations
      SCHEMA: db/schema.sql
      QUERIES: db/queries
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 2 # the merge commit, and the base branch as its first parent
          persist-credentials: false
      - uses: actions/setup-python@v5
        with:
          python-version: "3.13"
      - name: Install Rehearsal
        run: pip install "git+https://git.example.com/YOUR-ORG/rehearsal.git@COMMIT"
      - name: Check the migrations
        shell: bash
        run: |
          # The schema, the queries and rehearsal.toml come from the base branch: they stand for
          # what is deployed, and the pull request cannot edit them to pass.
          base="$RUNNER_TEMP/base"
          git worktree add --quiet --detach "$base" HEAD^1
          git diff -z --name-only --no-renames --diff-filter=d HEAD^1 HEAD -- \
            ":(glob,icase)$MIGRATIONS/**/*.sql" \
            ':(glob,exclude)**/*.down.sql' ':(glob,exclude)**/down.sql' \
            ':(glob,exclude)**/U[0-9]*__*.sql' |
            sort --zero-terminated --version-sort > "$RUNNER_TEMP/migrations"

          cd "$base"
          ln -sT "$GITHUB_WORKSPACE" pull-request # for short names in the summary
          given=(--source "$SCHEMA" --queries "$QUERIES")
          worst=0
          while IFS= read -r -d '' name; do
            status=0
            down=() # a down file beside it. A down section in the file needs no flag
            if [[ $name == *[./]up.sql && -f "pull-request/${name%up.sql}down.sql" ]]; then
              down=(--down "pull-request/${name%up.sql}down.sql")
            fi
            rehearsal check "pull-request/$name" "${down[@]}" "${given[@]}" --markdown \
              < /dev/null >> "$GITHUB_STEP_SUMMARY" || status=$?
            if ((status > 1)); then
              printf '## Rehearsal: a file could not be checked\n\nSee the log.\n' \
                >> "$GITHUB_STEP_SUMMARY"
            fi
            worst=$((status > worst ? status : worst))
            given+=(--source "pull-request/$name") # the next file runs after this one
          done < "$RUNNER_TEMP/migrations"
          exit "$worst"
