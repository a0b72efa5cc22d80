"""The `anthropic` SDK: Anthropic's service, the three clouds, and compatible servers."""

import contextlib
from collections.abc import Callable
from typing import Any

import anthropic

from ..errors import Failed, Stopped, UsageError
from ..events import Usage
from ..text import cut
from .protocol import Message, Reply, Request, TooLong, Transient, Unbound

# Thinking counts toward the limit.
MAX_TOKENS = {"high": 64_000, "xhigh": 64_000, "max": 64_000}
USUAL_MAX_TOKENS = 32_000
_CLIENTS = {
    "anthropic": "Anthropic",
    "bedrock": "AnthropicBedrock",
    "vertex": "AnthropicVertex",
    "foundry": "AnthropicFoundry",
}
_CACHED = {"cache_control": {"type": "ephemeral"}}
_CREDENTIALS = {
    "anthropic": "ANTHROPIC_API_KEY",
    "bedrock": "your AWS credentials, and that they may invoke this model in AWS_REGION",
    "vertex": "your Google credentials, and that this model is enabled in the project",
    "foundry": "ANTHROPIC_FOUNDRY_API_KEY",
}
# The service gives some of these the status of a bad request.
_OUT_OF_MONEY = ("spend_limit_reached", "usage limit", "credit balance", "billing_error")
_BAD_REQUEST = ("invalid_request_error", "validationException")
_WRONG_VERSION = ("api version", "anthropic_version")
_MALFORMED = (AssertionError, ValueError, RuntimeError, LookupError, AttributeError, TypeError)
_OVERFLOW = (
    "prompt is too long",
    "input is too long",
    "exceed_context_size",
    "context_window_exceeded",
    "request_too_large",
)
_NO_CREDENTIALS = (
    "There are no credentials for the model service. Set ANTHROPIC_API_KEY (or ANTHROPIC_AUTH_TOKEN, or a profile "
    "under ~/.config/anthropic). To see the loop without a key, run: agentloop demo"
)


class Client:
    def __init__(self, backend: str) -> None:
        """Raises UsageError without credentials."""
        self._backend = backend
        try:
            # Retries are ours: the SDK's neither cover a broken stream nor show.
            client = self._client = getattr(anthropic, _CLIENTS[backend])(max_retries=0)
        except (anthropic.AnthropicError, ValueError, ImportError) as error:
            raise self._unusable(error) from None
        if backend == "anthropic" and not (client.api_key or client.auth_token or client.credentials):
            raise UsageError(_NO_CREDENTIALS)

    def reply(self, request: Request, progress: Callable[[str], None]) -> Reply:
        client, usage = self._client, Usage()
        try:
            with client.messages.stream(**_body(request)) as stream:
                size = 0
                for event in stream:
                    usage = _usage(stream.current_message_snapshot.usage)
                    if event.type == "content_block_delta":
                        size += len(getattr(event.delta, "partial_json", None) or getattr(event.delta, "text", ""))
                    progress(f"{size / 1000:.1f} KB written" if size else "thinking")
                message = stream.get_final_message()
        except anthropic.APIStatusError as error:
            raise self._translated(error, request, usage) from None
        except anthropic.APIConnectionError as error:
            raise Transient(
                f"no connection to {client.base_url.host} ({error.__cause__ or error})", usage=usage
            ) from None
        except anthropic.RetryableError as error:
            raise Transient(str(error), usage=usage) from None
        except (anthropic.AnthropicError, ImportError) as error:
            raise self._unusable(error) from None
        except Exception as error:
            if "credentials" in f"{type(error).__name__} {error}".lower():  # The clouds' own libraries raise these.
                raise self._unusable(error) from None
            if not isinstance(error, _MALFORMED):
                raise
            raise Transient(f"a malformed reply ({type(error).__name__})", usage=usage) from None
        if message.stop_reason is None:
            raise Transient("the reply ended early", usage=usage)
        details = message.stop_details
        why = ": ".join(filter(None, [details.category, details.explanation])) if details else ""
        return Reply([block.to_dict() for block in message.content], message.stop_reason, _usage(message.usage), why)

    def _translated(self, error: anthropic.APIStatusError, request: Request, usage: Usage) -> BaseException:
        status, whole = error.status_code, f"{error.body} {error.message}".lower()
        said = _said(error)
        if status == 402 or any(sign in whole for sign in _OUT_OF_MONEY):
            return Stopped(
                "interrupted", f"The model service will not spend more: {said}\nLift the limit, then resume."
            )
        if status == 413 or any(sign in whole for sign in _OVERFLOW):
            return TooLong(said)
        if "bound to a different conversation" in whole or "`signature`" in whole:
            return Unbound(said)
        if status in (401, 403) or error.type in ("authentication_error", "permission_error"):
            advice = f"Check {_CREDENTIALS[self._backend]}, then resume."
            return UsageError(f"The model service refused the credentials ({said}). {advice}")
        if status == 404 and "/v1/v1/" in error.request.url.path:
            return UsageError("ANTHROPIC_BASE_URL ends in /v1, which the SDK adds itself. Take it off, then resume.")
        if status == 404 or "model identifier is invalid" in whole:
            return UsageError(
                f"The service does not know the model {request.model} ({said}). Choose one with --agent-model."
            )
        if self._backend == "bedrock" and any(sign in whole for sign in _WRONG_VERSION):
            return UsageError(
                f"Bedrock refused the SDK's API version for {request.model} ({said}). "
                "Choose Claude 4.7 or later with --agent-model."
            )
        if status in (408, 409, 429) or status >= 500 or (status == 200 and error.type not in _BAD_REQUEST):
            return Transient(f"{error.type or status}: {said}", wait=_retry_after(error), usage=usage)
        return Failed(f"The model service rejected a request ({status}): {said}")

    def _unusable(self, error: Exception) -> UsageError:
        extra = f" Install the extra: pytest-agentloop[{self._backend}]." if isinstance(error, ImportError) else ""
        return UsageError(f"The {self._backend} back end cannot be used: {error}{extra}")


def _body(request: Request) -> dict[str, Any]:
    # Marking the last two user messages keeps the previous request's entry within the cache's look-back.
    marked = [index for index, message in enumerate(request.messages) if message["role"] == "user"][-2:]
    return {
        "model": request.model,
        "max_tokens": MAX_TOKENS.get(request.effort or "", USUAL_MAX_TOKENS),
        "system": [{"type": "text", "text": request.system, **_CACHED}],
        "tools": request.tools,
        "messages": [_mark(message) if index in marked else message for index, message in enumerate(request.messages)],
        "extra_headers": {"X-Agentloop-Agent": request.agent},
        **({"output_config": {"effort": request.effort}} if request.effort else {}),
    }


def _mark(message: Message) -> Message:
    *earlier, last = message["content"]
    return {**message, "content": [*earlier, {**last, **_CACHED}]}


def _said(error: anthropic.APIStatusError) -> str:
    """Bedrock puts its message at the top of the body, where the SDK does not look."""
    at_the_top = error.body.get("message") if isinstance(error.body, dict) else None
    return cut(str(error.api_message or at_the_top or error.message), 500)


def _usage(usage: object) -> Usage:
    names = ("input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens", "output_tokens")
    return Usage(*(getattr(usage, name, 0) or 0 for name in names))


def _retry_after(error: anthropic.APIStatusError) -> float | None:
    for header, seconds in (("retry-after-ms", 0.001), ("retry-after", 1)):
        with contextlib.suppress(KeyError, ValueError):
            return max(0.0, float(error.response.headers[header]) * seconds)
    return None
