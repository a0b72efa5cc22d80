"""Turns, tools, context and external programs."""
