# Turns an issue into a draft pull request when it gets the label "agentloop". Copy it to .github/workflows/,
# add the secret ANTHROPIC_API_KEY, and allow Actions to create pull requests in the repository's settings.
name: issue to pull request
on:
  issues:
    types: [labeled]
permissions: {}
env:
  # Set this to a path, wheel or git URL of pytest-agentloop.
  AGENTLOOP_SOURCE: git+https://example.com/pytest-agentloop@COMMIT
jobs:
  # Runs what a model wrote from a stranger's text, so its token can only read.
  implement:
    if: github.event.label.name == 'agentloop'
    runs-on: ubuntu-latest
    timeout-minutes: 60
    permissions:
      contents: read
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
      - uses: actions/setup-python@v7
        with:
          python-version: "3.13"
      - if: hashFiles('uv.lock') != ''
        uses: astral-sh/setup-uv@v10.0.1
        with:
          enable-cache: false # This job runs code that nobody has reviewed, so it saves nothing for other jobs.
      - name: Install with uv
        if: hashFiles('uv.lock') != ''
        run: |
          uv sync --locked
          uv pip install "$AGENTLOOP_SOURCE"
          echo "$PWD/.venv/bin" >> "$GITHUB_PATH"
      - name: Install with pip
        if: hashFiles('uv.lock') == ''
        # Add what your tests need, such as --group dev or --requirement requirements-dev.txt.
        run: python -m pip install --editable . "$AGENTLOOP_SOURCE"
      - name: Implement
        # The text goes from file to file, so no shell reads it. Edits made after the labelling are not in it.
        run: |
          jq --raw-output '.issue | .title + "\n\n" + .body' "$GITHUB_EVENT_PATH" > "$RUNNER_TEMP/spec.md"
          pytest --agent-spec-file="$RUNNER_TEMP/spec.md"
        env:
          ANTHROPIC_API_KEY: ${{ secrets.ANTHROPIC_API_KEY }}
      - name: Pack the commit and its report
        run: |
          mkdir "$RUNNER_TEMP/proposal"
          git bundle create "$RUNNER_TEMP/proposal/change.bundle" "$GITHUB_SHA..HEAD"
          cp "results/$(agentloop status --json | jq --raw-output .run_id)/report.md" "$RUNNER_TEMP/proposal/"
      - uses: actions/upload-artifact@v7
        with:
          name: proposal
          path: ${{ runner.temp }}/proposal/
      - uses: actions/upload-artifact@v7
        if: ${{ !cancelled() }}
        with:
          name: agentloop-results
          path: results/

  # Can write, so it neither checks out the change nor runs any of it.
  propose:
    needs: implement
    runs-on: ubuntu-latest
    timeout-minutes: 10
    permissions:
      contents: write
      pull-requests: write
    env:
      ISSUE: ${{ github.event.issue.number }}
      BRANCH: agentloop/issue-${{ github.event.issue.number }}-${{ github.run_id }}-${{ github.run_attempt }}
    steps:
      - uses: actions/checkout@v7
      - uses: actions/download-artifact@v8
        with:
          name: proposal
          path: ${{ runner.temp }}/proposal/
      - name: Push the branch
        run: |
          git -c fetch.fsckObjects=true fetch "$RUNNER_TEMP/proposal/change.bundle" HEAD
          if ! git diff --quiet "$GITHUB_SHA" FETCH_HEAD -- .github; then
            echo "::error::The change alters .github/, so it was not pushed. It is in the artifacts."
            exit 1
          fi
          git push origin "FETCH_HEAD:refs/heads/$BRANCH"
      - name: Open the pull request
        # GitHub takes at most 65,536 characters.
        run: |
          printf 'Closes #%s.\n\n' "$ISSUE" > "$RUNNER_TEMP/body.md"
          head --bytes=60000 "$RUNNER_TEMP/proposal/report.md" >> "$RUNNER_TEMP/body.md"
          gh pr create --draft --head="$BRANCH" --title="$TITLE" --body-file="$RUNNER_TEMP/body.md"
        env:
          GH_TOKEN: ${{ github.token }}
          TITLE: ${{ github.event.issue.title }}
