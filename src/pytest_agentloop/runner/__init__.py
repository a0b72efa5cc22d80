"""Runs pytest and other programs in confined child processes."""
