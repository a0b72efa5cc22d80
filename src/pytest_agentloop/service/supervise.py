"""Runs a workflow in a thread, while this one listens for signals and for other terminals."""

import contextlib
import signal
import threading
from collections.abc import Callable, Iterator
from pathlib import Path

from ..errors import Stopped
from ..kernel.steps import Steps
from . import runs


def supervise(work: Callable[[], None], steps: Steps, folder: Path, pulse: Callable[[], None]) -> BaseException | None:
    """Returns what ended the work early. A thread that waits for the network is left behind."""
    raised: list[BaseException] = []

    def guarded() -> None:
        try:
            work()
        except BaseException as error:
            raised.append(error)

    thread = threading.Thread(target=guarded, daemon=True)
    thread.start()
    while thread.is_alive() and not steps.halted:
        thread.join(0.05)
        pulse()
        if runs.untold(folder):
            steps.stop(Stopped("paused", "It takes an addition to the spec."), now=False)
        with contextlib.suppress(OSError):
            verb = (folder / runs.CONTROL).read_text()
            if verb == "pause":
                steps.stop(Stopped("paused", "Paused on request."), now=False)
            elif verb == "cancel":
                steps.stop(Stopped("cancelled", "Cancelled on request."), now=True)
    finished = not thread.is_alive() and not raised
    return None if finished else steps.halted or raised[0]


@contextlib.contextmanager
def catching_signals(steps: Steps) -> Iterator[None]:
    def interrupt(number: int, frame: object) -> None:
        steps.stop(Stopped("interrupted", f"Interrupted by {signal.Signals(number).name}."), now=True)

    names = ("SIGINT", "SIGTERM", "SIGHUP") if threading.current_thread() is threading.main_thread() else ()
    numbers = [getattr(signal, name) for name in names if hasattr(signal, name)]
    # Under nohup, a closed terminal is meant to be survived.
    numbers = [n for n in numbers if n.name != "SIGHUP" or signal.getsignal(n) is not signal.SIG_IGN]
    earlier = {number: signal.signal(number, interrupt) for number in numbers}
    try:
        yield
    finally:
        for number, handler in earlier.items():
            signal.signal(number, handler)
