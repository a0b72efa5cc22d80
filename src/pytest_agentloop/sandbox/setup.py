"""All that a run's sandboxes have in common."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..config import Settings
from ..project.repository import Repository
from ..redaction import Secrets
from .confine import Method
from .installed import Shadowed

_CREDENTIALS = re.compile(r"ANTHROPIC_.*|CLAUDE_CODE_OAUTH_TOKEN|(OPENAI|CODEX|GEMINI|OPENROUTER)_API_KEY")
_CLOUD_CREDENTIALS = {
    "bedrock": re.compile("AWS_(ACCESS_KEY_ID|SECRET_ACCESS_KEY|SESSION_TOKEN|BEARER_TOKEN_BEDROCK|WEB_IDENTITY.*)"),
    "vertex": re.compile("GOOGLE_APPLICATION_CREDENTIALS"),
}


@dataclass(frozen=True)
class Command:
    """The user's pytest command. Paths name the checkout."""

    cwd: Path
    args: list[str]
    import_first: list[str]
    outputs: list[Path]  # Files and folders that its options write.
    appended_coverage: Path | None = None
    coverage: dict[str, Any] | None = None  # The options of a `coverage run` around pytest.


@dataclass(frozen=True)
class Setup:
    repository: Repository
    home: Path  # pytest's root folder.
    results: Path  # This run's folder.
    settings: Settings
    secrets: Secrets
    method: Method
    command: Command
    env: Mapping[str, str]  # With the model's credentials.
    outside: list[str]
    keys: list[str]
    shadowed: Shadowed


def without_credentials(environ: Mapping[str, str], backend: str, passed: Iterable[str]) -> dict[str, str]:
    patterns = [_CREDENTIALS, _CLOUD_CREDENTIALS.get(backend, _CREDENTIALS)]
    withheld = {name for name in environ if any(pattern.fullmatch(name) for pattern in patterns)} - set(passed)
    return {name: value for name, value in environ.items() if name not in withheld}
