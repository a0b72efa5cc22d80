"""The parent of every child process. It ends them all when the supervisor asks, or dies.

Run as `python -I -S keeper.py ORDERS PROGRAM...`, so that nothing of the project is imported outside confinement.
"""

import contextlib
import json
import os
import queue
import signal
import subprocess
import sys
import threading
import time


def main() -> int:
    orders = json.loads(sys.argv[1])
    sys.path[:] = orders["path"]
    from pytest_agentloop.sandbox import system

    codes: queue.SimpleQueue[int] = queue.SimpleQueue()  # Unlike an event, it may be used in a signal handler.
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: codes.put(1))
    system.adopt_orphans()
    system.limit_memory()
    if orders["landlock"]:
        system.landlock(orders["landlock"])
    try:
        child = subprocess.Popen(sys.argv[2:])
    except OSError as error:
        print(f"{sys.argv[2]} cannot be run: {error.strerror}", file=sys.stderr, flush=True)
        return 127

    def wait() -> None:
        child.returncode = system.wait(child.pid) if system.LINUX else child.wait()
        codes.put(child.returncode)

    threading.Thread(target=wait, daemon=True).start()
    import psutil  # noqa: F401 - now, so that nobody waits for it at the end

    code = _first(codes, orders["supervisor"])
    _end_descendants()
    return code if code >= 0 else 128 - code


def _first(codes: queue.SimpleQueue[int], supervisor: int) -> int:
    while _lives(supervisor):
        with contextlib.suppress(queue.Empty):
            return codes.get(timeout=0.05)
    return 1


def _lives(supervisor: int) -> bool:
    if os.name != "nt":
        return os.getppid() == supervisor
    import psutil

    return psutil.pid_exists(supervisor)  # Our parent is the launcher that a virtual environment has for Python.


def _end_descendants() -> None:
    import psutil

    for attempt in range(50):
        alive = False
        for process in psutil.Process().children(recursive=True):
            with contextlib.suppress(psutil.Error):
                if process.status() != psutil.STATUS_ZOMBIE:
                    alive = True
                    process.kill()
        if not alive:
            return
        time.sleep(0.002 * attempt)


if __name__ == "__main__":
    os._exit(main())
