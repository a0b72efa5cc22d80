"""A small virtual environment on top of the user's, in which the project's imports lead to a copy.

An environment variable could not do it for `python -I`, or for a subprocess with an empty environment.
"""

import compileall
import os
import re
import shlex
import site
import sys
import sysconfig
import venv
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from ..text import digest
from . import redirect
from .installed import Shadowed

_PYTHON_SCRIPT = re.compile(rb"#!(/bin/sh\n'''exec'.*python.*\n' '''|.*python[^\n]*)\n")


@dataclass(frozen=True)
class Layer:
    folder: Path

    @cached_property
    def programs(self) -> Path:
        return self._path("scripts")

    @property
    def python(self) -> Path:
        return self.programs / ("python.exe" if os.name == "nt" else "python")

    @property
    def startup(self) -> Path:
        """On PYTHONPATH, it redirects the user's own Python too, which a hook or a launcher may name."""
        return self.folder / "startup"

    def _path(self, name: str) -> Path:
        places = {"base": str(self.folder), "platbase": str(self.folder)}
        return Path(sysconfig.get_path(name, "venv", places))

    def create(self, checkout: Path, copy: Path, shadowed: Shadowed) -> None:
        venv.EnvBuilder(symlinks=os.name != "nt").create(self.folder)
        self._add_redirect(checkout, copy, shadowed)
        for program in Path(sysconfig.get_path("scripts")).glob("*"):
            if program.is_file() and not os.path.lexists(self.programs / program.name):
                self._add_program(program)
        for name in ("share", "etc"):
            if os.name != "nt" and Path(sys.prefix, name).is_dir():
                (self.folder / name).symlink_to(Path(sys.prefix, name))

    def _add_redirect(self, checkout: Path, copy: Path, shadowed: Shadowed) -> None:
        module = f"_agentloop_{digest(copy)}"
        first = [str(copy / Path(folder).relative_to(checkout)) for folder in shadowed.folders]
        arguments = (str(checkout), str(copy), os.path.realpath(sys.prefix), shadowed.built)
        packages = [site.getusersitepackages()] if site.ENABLE_USER_SITE else []
        packages += filter(os.path.isdir, site.getsitepackages())
        self.startup.mkdir()
        source = f"{Path(redirect.__file__).read_text('utf-8')}\n\nredirect = Redirect{arguments!a}\n"
        (self.startup / f"{module}.py").write_text(source, "utf-8")
        install = f"import {module} as _; _.redirect.install({first!a}, "
        (self._path("purelib") / "agentloop.pth").write_text(f"{self.startup}\n{install}{packages!a})\n", "locale")
        chain = f"_.run_next_sitecustomize({str(self.startup)!a})\n"
        (self.startup / "sitecustomize.py").write_text(f"{install}[])\n{chain}")
        compileall.compile_dir(self.startup, quiet=2)

    def _add_program(self, program: Path) -> None:
        """A console script names the user's Python in its first line."""
        ours = self.programs / program.name
        if os.name == "nt" or not os.access(program, os.R_OK):
            return
        with program.open("rb") as file:
            start = _PYTHON_SCRIPT.match(file.read(1000))
        if not start:
            ours.symlink_to(program)
            return
        first_lines = f"#!/bin/sh\n'''exec' {shlex.quote(str(self.python))} \"$0\" \"$@\"\n' '''\n"
        ours.write_bytes(os.fsencode(first_lines) + program.read_bytes()[start.end() :])
        ours.chmod(0o755)
