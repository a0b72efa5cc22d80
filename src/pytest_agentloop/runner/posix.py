"""Every call that needs POSIX or Linux. Elsewhere each one does nothing, or says so."""

import contextlib
import faulthandler
import os
import signal
import sys
import warnings

LINUX = sys.platform == "linux"
DUMP_SIGNAL: int | None = getattr(signal, "SIGUSR2", None)
_SET_CHILD_SUBREAPER = 36


def is_root() -> bool:
    return LINUX and os.geteuid() == 0


def dump_stack_on_signal() -> None:
    if DUMP_SIGNAL:
        faulthandler.register(DUMP_SIGNAL, os.dup(2))


def fork() -> int:
    """Only on Linux: macOS system libraries crash in a forked child."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # Numeric libraries start threads, and restart them after a fork.
        return os.fork()


def wait(pid: int) -> int:
    """Reaps children, adopted ones too, until this one ends."""
    while (ended := os.wait())[0] != pid:
        pass
    return os.waitstatus_to_exitcode(ended[1])


def adopt_orphans() -> None:
    if LINUX:
        import ctypes

        ctypes.CDLL(None).prctl(_SET_CHILD_SUBREAPER, 1, 0, 0, 0)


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


def landlock(writable: list[str]) -> None:
    from landlockpy import AccessFS as Access
    from landlockpy import AccessNet, Ruleset

    on_files = Access.WRITE_FILE | Access.TRUNCATE
    on_folders = on_files | Access.REMOVE_DIR | Access.REMOVE_FILE | Access.REFER
    on_folders |= Access.MAKE_DIR | Access.MAKE_REG | Access.MAKE_SOCK | Access.MAKE_FIFO | Access.MAKE_SYM
    with Ruleset(handled_fs=on_folders, handled_net=AccessNet.NONE) as rules:
        rules.allow_path("/dev", on_files)
        for path in writable:
            rules.allow_path(path, on_folders if os.path.isdir(path) else on_files)
        rules.restrict()
