"""Where a project keeps its settings and runs. Light enough for `agentloop status`."""

import re
import tomllib
from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from .errors import UsageError
from .text import decode, nearest

RESULTS = "results"
JOURNAL = "journal.jsonl"
RUN_ID = re.compile(r"\d{8}-\d{6}-[0-9a-f]{4}")


def new_run_id() -> str:
    """Ids sort by age."""
    now = datetime.now(UTC)
    return f"{now:%Y%m%d-%H%M%S}-{now.microsecond // 16:04x}"


def upwards(folder: Path) -> Iterator[Path]:
    """The folder and its parents, as far as the root of its repository."""
    for candidate in (folder, *folder.parents):
        yield candidate
        if (candidate / ".git").exists():
            return


def pyproject(folder: Path) -> Path | None:
    return next((path for above in upwards(folder) if (path := above / "pyproject.toml").is_file()), None)


def settings_table(folder: Path) -> dict[str, Any]:
    path = pyproject(folder)
    return table_in(path.read_bytes(), str(path)) if path else {}


def table_in(data: bytes, path: str) -> dict[str, Any]:
    try:
        table = tomllib.loads(decode(data)).get("tool", {}).get("agentloop", {})
    except (ValueError, AttributeError) as error:
        raise UsageError(f"{path} is not valid TOML: {error}") from None
    if not isinstance(table, dict):
        raise UsageError(f"{path}: tool.agentloop must be a table.")
    return table


def runs_in(results: Path) -> list[Path]:
    """Run folders, oldest first."""
    folders = (path for path in results.glob("*") if RUN_ID.fullmatch(path.name))
    return sorted(path for path in folders if (path / JOURNAL).is_file() and (path / JOURNAL).stat().st_size)


def runs(start: Path) -> list[Path]:
    """The runs of the nearest project that has any."""
    for folder in upwards(start):
        if found := runs_in(folder / Path(str(settings_table(folder).get("results_path", RESULTS))).expanduser()):
            return found
    return []


def find_run(start: Path, run_id: str | None) -> Path:
    folders = {path.name: path for path in runs(start)}
    if not folders:
        raise UsageError('There are no runs here yet. Start one with: pytest --agent-implement "<spec>"')
    if run_id in (None, "last"):
        return folders[max(folders)]
    if run_id not in folders:
        raise UsageError(f"There is no run {run_id}. {nearest(str(run_id), folders)} See: agentloop list")
    return folders[run_id]
