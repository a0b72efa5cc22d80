"""The built-in workflows, written on the public API."""
