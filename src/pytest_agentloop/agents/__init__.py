"""Conversations, tools, context and model back ends."""
