"""`python -m pytest_agentloop` is the `agentloop` command."""

from .frontends.cli import main

raise SystemExit(main())
