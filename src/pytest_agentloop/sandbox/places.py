"""Where sandboxes live, and the removal of those that their runs have left behind."""

import contextlib
import os
import tempfile
from pathlib import Path

import filelock

from ..project import files
from ..text import digest

LOCK = "lock"
WAITS = "waits"  # Describes the folder that is kept for a person while a run waits.


def of_all_runs(checkout: Path) -> Path:
    """Outside the checkout, whose settings a copy would find above it, and where tests may not write."""
    state = Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local/state").resolve() / "agentloop"
    if not state.is_relative_to(checkout):
        with contextlib.suppress(OSError):
            state.mkdir(mode=0o700, parents=True, exist_ok=True)
            if os.access(state, os.W_OK):
                return state
    elsewhere = Path(tempfile.gettempdir()).resolve() / f"agentloop-{digest(Path.home(), checkout)}"
    elsewhere.mkdir(mode=0o700, exist_ok=True)
    elsewhere.chmod(0o700)  # Fails if another user has made it.
    return elsewhere


def of_run(checkout: Path, run_id: str) -> Path:
    """A copied checkout has the same runs, and must not share their sandboxes."""
    return of_all_runs(checkout) / f"{run_id}-{digest(checkout)[:4]}"


def record_of(folder: str) -> Path | None:
    """Of a folder that was left for a person, if it is still there."""
    return next((above / WAITS for above in Path(folder).parents if (above / WAITS).is_file()), None)


def sweep(boxes: Path) -> None:
    for folder in boxes.iterdir():
        with contextlib.suppress(filelock.Timeout, OSError):
            if (folder / LOCK).exists() and not (folder / WAITS).exists():
                with filelock.FileLock(folder / LOCK, timeout=0):
                    files.remove(folder)
