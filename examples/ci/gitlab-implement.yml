# Implements the spec that is typed into "New pipeline". The artifacts hold the result as change.patch.
# The part above --- must open .gitlab-ci.yml. Add ANTHROPIC_API_KEY, masked, in the project's CI/CD settings.
spec:
  inputs:
    task:
      description: What to build
      default: ""
---
implement:
  image: python:3.13
  timeout: 60m
  rules:
    - if: $CI_PIPELINE_SOURCE == "web" && $SPEC != ""
  variables:
    # Set this to a path, wheel or git URL of pytest-agentloop.
    AGENTLOOP_SOURCE: git+https://example.com/pytest-agentloop@COMMIT
    SPEC:
      value: $[[ inputs.task ]]
      expand: false # Or a spec that names a variable would get its value.
  before_script:
    # With pip, add what your tests need, such as --group dev or --requirement requirements-dev.txt.
    - |
      if [ -f uv.lock ]; then
        python -m pip install uv
        uv sync --locked
        uv pip install "$AGENTLOOP_SOURCE"
        export PATH="$PWD/.venv/bin:$PATH"
      else
        python -m pip install --editable . "$AGENTLOOP_SOURCE"
      fi
  script:
    - pytest --agent-implement="$SPEC"
  artifacts:
    when: always
    paths:
      - results/
    reports:
      junit: results/*/junit.xml
