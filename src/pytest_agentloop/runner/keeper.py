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


def main() -> int:
    orders = json.loads(sys.argv[1])
    sys.path[:] = orders["path"]
    from pytest_agentloop.runner import posix

    over, stopped = threading.Event(), []
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: stopped.append(True))
    posix.adopt_orphans()
    if orders["limit"]:
        posix.limit_memory()
    if orders["landlock"]:
        posix.landlock(orders["landlock"])
    child = subprocess.Popen(sys.argv[2:])

    def wait() -> None:
        child.returncode = posix.wait(child.pid) if posix.LINUX else child.wait()
        over.set()

    threading.Thread(target=wait, daemon=True).start()
    import psutil

    while not (over.wait(0.02) or stopped) and psutil.Process().ppid() == orders["parent"]:
        pass
    if orders["gentle"] and over.is_set():
        return int(child.returncode)  # git may have started a signing agent that is meant to stay.
    for attempt in range(50):
        descendants = psutil.Process().children(recursive=True)
        alive = False
        for process in descendants:
            with contextlib.suppress(psutil.Error):
                if process.status() != psutil.STATUS_ZOMBIE:
                    alive = True
                    process.terminate() if orders["gentle"] and attempt < 25 else process.kill()
        if not alive:
            break
        threading.Event().wait(0.02 if orders["gentle"] else 0.002 * attempt)
    code = child.returncode if over.is_set() else 1
    return code if code >= 0 else 128 - code


if __name__ == "__main__":
    os._exit(main())
