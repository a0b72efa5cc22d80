"""Starting, watching and ending a child process."""

import contextlib
import os
import subprocess
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import IO

import psutil

from . import system

FLOOD = 256 << 20
_KEPT_OUTPUT = 1 << 20


@dataclass(frozen=True)
class Limits:
    """In seconds."""

    silence: float
    total: float


def descendants(process: "subprocess.Popen[bytes]") -> list[psutil.Process]:
    with contextlib.suppress(psutil.Error):
        return psutil.Process(process.pid).children(recursive=True)
    return []


def stop(process: "subprocess.Popen[bytes]") -> None:
    """The keeper takes its descendants with it."""
    if not system.DUMP_SIGNAL:  # Without signals, it gets no chance to.
        kill(descendants(process))
    process.terminate()


def end(process: "subprocess.Popen[bytes]") -> None:
    stop(process)
    process.wait()


def kill(processes: Sequence[psutil.Process]) -> None:
    for process in processes:
        with contextlib.suppress(psutil.Error):
            process.kill()


def bounded(file: IO[bytes]) -> str:
    size = file.seek(0, os.SEEK_END)
    file.seek(0)
    if size <= _KEPT_OUTPUT:
        return file.read().decode(errors="replace")
    head = file.read(_KEPT_OUTPUT // 4)
    file.seek(size - _KEPT_OUTPUT // 4)
    return (head + b"...\n[%d bytes cut]\n..." % (size - _KEPT_OUTPUT // 2) + file.read()).decode(errors="replace")


def run(
    argv: Sequence[str], cwd: Path, env: Mapping[str, str], stdin: str, limits: Limits, progress: Callable[[str], None]
) -> tuple[int | None, str]:
    """The exit code and the output. The code is None if the program passed a limit or flooded its output."""
    with tempfile.TemporaryFile() as source, tempfile.TemporaryFile() as log:
        source.write(stdin.encode(errors="replace"))
        source.seek(0)
        process = subprocess.Popen(argv, cwd=cwd, env=env, stdin=source, stdout=log, stderr=log, start_new_session=True)
        began = heard = time.monotonic()
        size = 0
        try:
            while process.poll() is None:
                progress("")
                time.sleep(0.01)
                if (grown := os.fstat(log.fileno()).st_size) > size:
                    size, heard = grown, time.monotonic()
                if time.monotonic() > min(heard + limits.silence, began + limits.total) or size > FLOOD:
                    return None, bounded(log)
        finally:
            end(process)
        return process.returncode, bounded(log)
