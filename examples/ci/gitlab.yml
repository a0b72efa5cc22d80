# Add to .gitlab-ci.yml. Set ANTHROPIC_API_KEY (masked) and AGENTLOOP_SOURCE (a path, wheel or git URL of
# pytest-agentloop) as CI variables, and start a pipeline with SPEC.
implement:
  image: python:3.12
  timeout: 45m
  rules:
    - if: $SPEC
  script:
    - python -m pip install --editable . "$AGENTLOOP_SOURCE"
    - pytest --agent-implement="$SPEC" --junitxml=junit.xml
  artifacts:
    when: always
    paths:
      - results/
    reports:
      junit: junit.xml
