"""Every call that needs POSIX or Linux. Elsewhere each one does nothing, or says so."""

import contextlib
import os
import signal
import sys
from collections.abc import Collection, Iterator, Mapping

LINUX = sys.platform == "linux"
DUMP_SIGNAL: int | None = getattr(signal, "SIGUSR2", None)
# Root in a CI container needs these for files of other owners. With the rest, it could read the supervisor's memory.
ROOT_KEEPS = {"CHOWN": 0, "DAC_OVERRIDE": 1, "FOWNER": 3, "KILL": 5, "SETGID": 6, "SETUID": 7, "NET_BIND_SERVICE": 10}
_DROP_CAPABILITY, _SET_CHILD_SUBREAPER = 24, 36


def is_root() -> bool:
    return LINUX and os.geteuid() == 0


def wait(pid: int) -> int:
    """Reaps children, adopted ones too, until this one ends."""
    while (ended := os.wait())[0] != pid:
        pass
    return os.waitstatus_to_exitcode(ended[1])


def _prctl(option: int, argument: int) -> None:
    import ctypes

    ctypes.CDLL(None).prctl(option, argument, 0, 0, 0)


def adopt_orphans() -> None:
    if LINUX:
        _prctl(_SET_CHILD_SUBREAPER, 1)


def limit_memory() -> None:
    """Half of the machine, so that a blow-up is a MemoryError in one test."""
    if LINUX:
        import resource

        half = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") // 2
        for kind, most in ((resource.RLIMIT_DATA, half), (resource.RLIMIT_CORE, 0)):
            soft, hard = resource.getrlimit(kind)
            resource.setrlimit(kind, (most if soft < 0 else min(soft, most), hard))


def captured_bytes(pid: int) -> int:
    """How much a process has printed into pytest's capture."""
    with contextlib.suppress(OSError):
        return max(os.stat(f"/proc/{pid}/fd/{number}").st_size for number in (1, 2))
    return 0


def has_landlock() -> bool:
    if not LINUX:
        return False
    import landlockpy

    return landlockpy.supported()


def landlock(rules: Mapping[str, str]) -> None:
    """Binds this process and all that it starts. Names in hidden folders can still be listed."""
    from landlockpy import AccessFS as Access
    from landlockpy import AccessNet, Ruleset

    on_files = Access.WRITE_FILE | Access.TRUNCATE
    on_folders = on_files | Access.REMOVE_DIR | Access.REMOVE_FILE | Access.REFER
    on_folders |= Access.MAKE_DIR | Access.MAKE_REG | Access.MAKE_SOCK | Access.MAKE_FIFO | Access.MAKE_SYM
    with Ruleset(handled_fs=on_folders | Access.READ_FILE, handled_net=AccessNet.NONE) as ruleset:
        # Shared memory is a temporary folder, which may hold the checkout, so it is left to the rules.
        for path in granted({"/dev": "write", "/dev/shm": "read"}, ("write",)):
            with contextlib.suppress(OSError):
                ruleset.allow_path(path, on_files)
        for path in granted(rules, ("read", "write")):
            with contextlib.suppress(OSError):
                ruleset.allow_path(path, Access.READ_FILE)
        for path in granted(rules, ("write",)):
            with contextlib.suppress(OSError):
                ruleset.allow_path(path, on_folders if os.path.isdir(path) else on_files)
        ruleset.restrict()
    if is_root():
        for capability in set(range(64)) - set(ROOT_KEEPS.values()):
            _prctl(_DROP_CAPABILITY, capability)


def granted(rules: Mapping[str, str], levels: Collection[str]) -> Iterator[str]:
    """Landlock only allows. So where a folder holds something barred, its other entries are allowed in its place."""
    barred = [path for path, level in rules.items() if level not in levels]
    pending = [path for path, level in rules.items() if level in levels]
    while pending:
        path = pending.pop()
        if not any(other.startswith(os.path.join(path, "")) for other in barred):
            yield path
            continue
        with contextlib.suppress(OSError), os.scandir(path) as entries:
            pending += [entry.path for entry in entries if entry.path not in rules and not entry.is_symlink()]
