"""Speed, crash and evaluation runs. Each module is one command: `python -m benchmarks.NAME`."""
