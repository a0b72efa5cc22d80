"""A model that follows a script."""

import itertools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from ..errors import Failed
from .protocol import Block, Reply, Request


def call(tool: str, /, **inputs: Any) -> Block:
    """One tool call of a scripted reply."""
    return {"type": "tool_use", "name": tool, "input": inputs}


class ScriptedModel:
    """Gives each agent its next reply: a list of calls, or a function from the request to such a list.

    A challenger with no reply left finds nothing.
    """

    def __init__(self, script: Mapping[str, Sequence[list[Block] | Callable[[Request], list[Block]]]]) -> None:
        self._script = {agent: list(replies) for agent, replies in script.items()}
        self._ids = itertools.count()
        self.requests: list[Request] = []

    def reply(self, request: Request, progress: Callable[[str], None]) -> Reply:
        self.requests.append(request)
        if replies := self._script.get(request.agent):
            reply = replies.pop(0)
        elif request.agent == "challenger":
            reply = [call("finish", summary="Nothing to add.")]
        else:
            raise Failed(f"The script has no reply left for the {request.agent}.")
        blocks = reply(request) if callable(reply) else reply
        return Reply([{**block, "id": f"scripted_{next(self._ids)}"} for block in blocks], "tool_use")
