"""The parent of every child process. It ends them all when the supervisor asks, or dies.

Run as `python -I -S keeper.py ORDERS PROGRAM...`, so that nothing of the project is imported outside confinement.
"""

import contextlib
import json
import os
import signal
import subprocess
import sys
import threading
import time


def main() -> int:
    orders = json.loads(sys.argv[1])
    sys.path[:] = orders["path"]
    from pytest_agentloop.sandbox import system

    over, stopped = threading.Event(), []
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: stopped.append(True))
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
        over.set()

    threading.Thread(target=wait, daemon=True).start()
    while not (over.wait(0.02) or stopped) and _lives(orders["supervisor"]):
        pass
    _end_descendants()
    code = child.returncode if over.is_set() else 1
    return code if code >= 0 else 128 - code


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
