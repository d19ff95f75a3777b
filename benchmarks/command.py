"""Running the real command in a process of its own, for its wall time and peak memory."""

import json
import os
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

import surefoot


@dataclass(frozen=True)
class Finished:
    report: dict
    policy: surefoot.Policy
    seconds: float  # from the start of the process to its end
    megabytes: float


def improve(*arguments: object, cold: bool = False) -> Finished:
    """`cold` gives Numba an empty cache, as on the first run after installing."""
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch, "run")
        command = [
            sys.executable,
            "-m",
            "surefoot",
            "improve",
            *map(str, arguments),
            "--out",
            folder,
            "--json",
            "--quiet",
        ]
        environment = os.environ | ({"NUMBA_CACHE_DIR": scratch} if cold else {})
        began = time.perf_counter()
        with subprocess.Popen(command, stdout=subprocess.PIPE, env=environment) as process:
            output = process.stdout.read()
            _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - began
        if status:
            raise SystemExit(f"{command} failed")
        return Finished(json.loads(output), surefoot.load(folder).policy, seconds, usage.ru_maxrss / 1024)
