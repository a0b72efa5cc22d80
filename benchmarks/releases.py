"""Pinned source distributions, downloaded once with pip."""

import shutil
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

CACHE = Path.home() / ".cache" / "agentloop-benchmarks"


def unpack(name, version, root):
    cache = CACHE / f"{name}-{version}"
    if not list(cache.glob("*.tar.gz")):
        pip = [sys.executable, "-m", "pip", "download", "--quiet", "--no-deps", "--dest", cache]
        subprocess.run([*pip, "--no-binary", name, f"{name}=={version}"], check=True)
    with tempfile.TemporaryDirectory() as folder, tarfile.open(next(cache.glob("*.tar.gz"))) as archive:
        archive.extractall(folder, filter="data")
        return shutil.copytree(next(Path(folder).iterdir()), root, dirs_exist_ok=True)
