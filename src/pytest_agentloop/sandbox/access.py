"""What tests, agents' commands and external agents may read and write."""

import contextlib
import os
import sys
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

from ..folders import RUN_ID
from .confine import Level
from .setup import Setup

# Where the well-known agents keep their logins and history.
_LOGINS = {
    "claude": (".claude", ".claude.json", ".config/anthropic"),
    "codex": (".codex",),
    "aider": (".aider",),
}
_CREDENTIAL_STORES = (
    *(".ssh", ".gnupg", ".aws", ".azure", ".kube", ".docker", ".oci", ".terraform.d", ".password-store"),
    *(".netrc", ".git-credentials", ".pypirc", ".npmrc", ".pgpass", ".vault-token", ".cargo/credentials.toml"),
    *(".local/share/keyrings", ".local/share/uv/credentials"),
    *(name for names in _LOGINS.values() for name in names),
)
_CREDENTIAL_SETTINGS = ("anthropic", "gcloud", "gh", "glab-cli", "hub", "op", "git/credentials", "pypoetry/auth.toml")
_NAMES_CREDENTIALS = ("ANTHROPIC_CONFIG_DIR", "ANTHROPIC_IDENTITY_TOKEN_FILE")


def for_tests(setup: Setup, boxes: Path) -> dict[Path, Level]:
    """`boxes` is the folder of all sandboxes."""
    outputs = [path for path in setup.command.outputs if not path.is_relative_to(setup.repository.root)]
    for path in (path for path in outputs if not path.exists()):
        path.parent.mkdir(parents=True, exist_ok=True)
        if path.suffix:
            path.touch()
        else:
            path.mkdir()
    return {
        **dict.fromkeys(outputs, "write"),
        **dict.fromkeys(_credential_stores(setup), "hidden"),
        **_for_all(setup, boxes),
    }


def for_commands(setup: Setup, boxes: Path) -> dict[Path, Level]:
    home, rules = Path.home(), _for_all(setup, boxes)
    if home != home.parent and home != setup.repository.root:
        rules[home] = "hidden"
    needed = [path for path in _needed_by_programs(setup) if home in path.parents]
    return {
        **dict.fromkeys(needed, "read"),
        **dict.fromkeys(_credential_stores(setup), "hidden"),
        **_key_files(setup),
        **rules,
    }


def for_external(setup: Setup, boxes: Path, command: Sequence[str]) -> dict[Path, Level]:
    """A program that is none of the known ones may be wrapping any of them."""
    named = [agent for agent in _LOGINS if any(agent in os.path.basename(word) for word in command[:3])]
    logins = [Path.home() / name for agent in named or _LOGINS for name in _LOGINS[agent]]
    if "codex" in named:  # It cannot start without its folder, and a new CI machine has none.
        with contextlib.suppress(OSError):
            (Path.home() / ".codex").mkdir(mode=0o700, exist_ok=True)
    logins += [Path(setup.env[name]) for name in ("CLAUDE_CONFIG_DIR", "CODEX_HOME") if setup.env.get(name)]
    return {
        **dict.fromkeys(_credential_stores(setup), "hidden"),
        **dict.fromkeys(logins, "write"),
        **_key_files(setup),
        **_for_all(setup, boxes),
    }


def for_installer(setup: Setup, boxes: Path) -> dict[Path, Level]:
    """It needs the logins of private package indexes."""
    return {**_for_all(setup, boxes), Path(sys.prefix): "write"}


def _for_all(setup: Setup, boxes: Path) -> dict[Path, Level]:
    repository, settings = setup.repository, setup.settings
    readable, writable = (
        [(setup.home / Path(path).expanduser()).resolve() for path in paths]
        for paths in (settings.confine_readable, settings.confine_writable)
    )
    return {
        Path.home(): "read",
        Path(sys.prefix): "read",
        **dict.fromkeys(_scratch_folders(), "write"),
        **dict.fromkeys(readable, "read"),
        **dict.fromkeys((path for path in writable if not path.is_relative_to(repository.root)), "write"),
        **dict.fromkeys((repository.root, repository.folder, repository.common), "read"),
        **dict.fromkeys((repository.private, repository.common / "agentloop", boxes, *_runs(setup)), "hidden"),
    }


def _runs(setup: Setup) -> list[Path]:
    """The folder of results may hold files of the user's too."""
    entries = list(setup.results.parent.iterdir())
    runs = [entry for entry in entries if RUN_ID.fullmatch(entry.name)]
    return [setup.results.parent] if len(runs) == len(entries) else runs


def _key_files(setup: Setup) -> dict[Path, Level]:
    return {setup.repository.root / path: "hidden" for path in setup.keys}


def _credential_stores(setup: Setup) -> list[Path]:
    settings = Path(setup.env.get("XDG_CONFIG_HOME") or Path.home() / ".config")
    stores = [Path.home() / name for name in _CREDENTIAL_STORES] + [settings / name for name in _CREDENTIAL_SETTINGS]
    withheld = (name for name in _NAMES_CREDENTIALS if name not in setup.settings.pass_env)
    return stores + [Path(setup.env[name]) for name in withheld if setup.env.get(name)]


def _scratch_folders() -> list[Path]:
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    with contextlib.suppress(OSError):
        cache.mkdir(exist_ok=True)
    return [cache, *map(Path, (tempfile.gettempdir(), "/tmp", "/var/tmp", "/dev/shm"))]


def _needed_by_programs(setup: Setup) -> Iterator[Path]:
    """Python, what it imports, and each folder on PATH with the installation that it belongs to."""
    yield from map(Path, (sys.prefix, sys.base_prefix, __file__, *setup.shadowed.importable))
    yield Path(__file__).parents[2]
    for folder in map(Path, filter(os.path.isabs, setup.env.get("PATH", "").split(os.pathsep))):
        if Path.home() in folder.parents and folder.is_dir():
            yield folder
            yield from _installation(folder)
            for link in filter(Path.is_symlink, folder.iterdir()):
                yield link.resolve()
                yield from _installation(link.resolve().parent)


def _installation(programs: Path) -> list[Path]:
    is_own_folder = programs.name in ("bin", "shims") and programs.parent != Path.home() / ".local"
    return [programs.parent] if is_own_folder else []
