"""Dataclasses to and from the JSON that the journal holds."""

import dataclasses
from functools import cache
from typing import Any, TypeVar

T = TypeVar("T")


def dump(value: Any) -> Any:
    if dataclasses.is_dataclass(value):
        return {field.name: dump(getattr(value, field.name)) for field in dataclasses.fields(value)}
    if isinstance(value, dict):
        return {key: dump(item) for key, item in value.items()}
    return [dump(item) for item in value] if isinstance(value, list | tuple) else value


@cache
def _adapter(kind: Any) -> Any:
    from pydantic import TypeAdapter  # `agentloop status` seldom needs it.

    return TypeAdapter(kind)


def load(kind: type[T], data: object) -> T:
    return _adapter(kind).validate_python(data)  # type: ignore[arg-type,no-any-return]
