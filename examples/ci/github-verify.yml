# Judges each pull request. It needs no secret, so it runs for forks too. Copy it to .github/workflows/.
name: verify
on:
  # Never pull_request_target: that would give the pull request's code your secrets.
  pull_request:
    types: [opened, synchronize, reopened, labeled]
permissions:
  contents: read
env:
  # Set this to a path, wheel or git URL of pytest-agentloop.
  AGENTLOOP_SOURCE: git+https://example.com/pytest-agentloop@COMMIT
jobs:
  verify:
    runs-on: ubuntu-latest
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v7
        with:
          fetch-depth: 0 # The default of 1 leaves out the base.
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
      - name: Verify
        run: |
          if [ "$REVIEWED" = true ]; then
            agentloop verify --allow-test-changes '*'
          else
            agentloop verify
          fi
        env:
          # Only the act of adding the label counts, so that a later push needs a new look.
          REVIEWED: ${{ github.event.action == 'labeled' && github.event.label.name == 'tests-reviewed' }}
      - uses: actions/upload-artifact@v7
        if: ${{ !cancelled() }}
        with:
          name: agentloop-results
          path: results/
