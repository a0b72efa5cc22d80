"""The default model."""

import contextlib
import os
from collections.abc import Callable

from .protocol import Model, Reply, Request, Transient
from .sdk_process import SdkProcess


class Claude(Model):
    def __init__(self, backend: str, process: SdkProcess) -> None:
        self._backend, self._process = backend, process

    def check(self) -> None:
        """With a key in plain sight, it does not wait for the SDK."""
        has_a_key = os.getenv("ANTHROPIC_API_KEY") or os.getenv("ANTHROPIC_AUTH_TOKEN")
        if not (has_a_key and self._backend == "anthropic"):
            self.warm_up()

    def warm_up(self) -> None:
        with contextlib.suppress(Transient):  # The first request tries again.
            self._process.ask(self._backend, None, lambda news: None)

    def reply(self, request: Request, progress: Callable[[str], None]) -> Reply:
        reply = self._process.ask(self._backend, request, progress)
        assert reply
        return reply
