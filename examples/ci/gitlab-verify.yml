# Judges each merge request. It needs no secret, so it runs for forks too. Add it to .gitlab-ci.yml.
verify:
  image: python:3.13
  timeout: 30m
  rules:
    - if: $CI_PIPELINE_SOURCE == "merge_request_event"
  variables:
    # Set this to a path, wheel or git URL of pytest-agentloop.
    AGENTLOOP_SOURCE: git+https://example.com/pytest-agentloop@COMMIT
    GIT_DEPTH: "0" # A shallow clone may leave out the base.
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
    - agentloop verify
  # Exit 2 means that a person must look. To show that as a warning that does not block the merge:
  # allow_failure:
  #   exit_codes: 2
  artifacts:
    when: always
    paths:
      - results/
    reports:
      junit: results/*/junit.xml
