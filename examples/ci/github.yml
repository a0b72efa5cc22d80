# Copy to .github/workflows/. The commit stays in the job: the artifact holds it as change.patch.
name: implement
on:
  workflow_dispatch:
    inputs:
      spec:
        description: What to build
        required: true
permissions:
  contents: read
jobs:
  implement:
    runs-on: ubuntu-latest
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - name: Install the project and the plugin
        run: python -m pip install --editable . "$AGENTLOOP_SOURCE"
        env:
          # A path, wheel or git URL of pytest-agentloop.
          AGENTLOOP_SOURCE: ${{ vars.AGENTLOOP_SOURCE }}
      - name: Implement
        run: pytest --agent-implement="$SPEC" --junitxml=junit.xml
        env:
          SPEC: ${{ inputs.spec }}
          ANTHROPIC_API_KEY: ${{ secrets.ANTHROPIC_API_KEY }}
      - uses: actions/upload-artifact@v4
        if: always()
        with:
          name: agentloop
          path: |
            results/
            junit.xml
