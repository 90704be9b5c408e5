"""The last release, from this repository's history, to run beside today's parts."""

import io
import subprocess
import sys
import tarfile
from pathlib import Path

from tests.support.programs import require, unavailable

RELEASE = "839d3dc"


def unpack_release(folder):
    command = [require("git"), "archive", RELEASE, "stream_bandit", "producers"]
    archive = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True)
    if archive.returncode:
        unavailable(f"this checkout lacks the commit {RELEASE}: fetch the whole history")
    with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as files:
        files.extractall(folder, filter="data")
    return folder


def spawn_released(cli, release, *args):
    """`python -m` looks in the working folder first, so this is not the installed package."""
    return cli.spawn_program(sys.executable, "-m", "stream_bandit", *args, cwd=release)
