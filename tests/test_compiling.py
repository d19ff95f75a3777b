"""Native code on disk: it is kept, dropped when a callee changes, and done without where nothing can be written."""

import ast
import shutil
import subprocess
import sys
from pathlib import Path

from surefoot.native import jit

PACKAGE = Path(jit.__file__).parents[1]
CALLEE = "from surefoot.native.jit import inner_kernel\n\n@inner_kernel\ndef answer():\n    return {}\n"
CALLER = """
import numba
from surefoot.callee import answer
from surefoot.native.jit import kernel

@kernel
def ours():
    return answer()

@numba.njit(cache=True)
def numbas():
    return answer()

print(ours(), sum(ours.stats.cache_hits.values()), numbas())
"""
READ_ONLY = """
import importlib, pkgutil, tempfile
import numpy as np

def refuse(*arguments, **options):
    raise PermissionError("read-only file system")

tempfile.TemporaryFile = refuse  # how Numba tries each folder
import surefoot
for module in pkgutil.walk_packages(surefoot.__path__, "surefoot."):
    if not module.name.startswith(("surefoot.__main__", "surefoot.reports.", "surefoot.experiments.")):
        importlib.import_module(module.name)
from surefoot.networks import network
from surefoot.networks import forward
print(*network.spread(np.array([[1.0], [3.0]])), forward.add_moments.stats.cache_path)
"""


def output_of(code, folder):
    return subprocess.run(
        [sys.executable, "-B", "-c", code], cwd=folder, check=True, capture_output=True
    ).stdout.split()


def test_native_code_is_kept_until_a_callee_in_another_file_changes(tmp_path):
    package = tmp_path / "surefoot"
    (package / "native").mkdir(parents=True)
    for name in ("native/jit.py", "seeding.py"):
        shutil.copy(PACKAGE / name, package / name)
    (package / "__init__.py").touch()
    (package / "caller.py").write_text(CALLER)
    (package / "callee.py").write_text(CALLEE.format(1))
    assert output_of("import surefoot.caller", tmp_path) == [b"1", b"0", b"1"]
    assert output_of("import surefoot.caller", tmp_path) == [b"1", b"1", b"1"]
    (package / "callee.py").write_text(CALLEE.format(2))
    # The last number is the control: Numba's own cache still gives the old answer.
    assert output_of("import surefoot.caller", tmp_path) == [b"2", b"0", b"1"]


def test_every_module_loads_and_a_kernel_runs_where_no_cache_can_be_written():
    assert output_of(READ_ONLY, PACKAGE.parent) == [b"[2.]", b"[1.]", b"None"]


def names_in_kernels(tree):
    for function in ast.walk(tree):
        decorators = " ".join(map(ast.unparse, getattr(function, "decorator_list", [])))
        if any(word in decorators for word in ("kernel", "jit", "_helper", "intrinsic")):
            yield from (node.id for line in function.body for node in ast.walk(line) if isinstance(node, ast.Name))


def test_kernels_read_nothing_from_a_file_that_the_cache_does_not_watch():
    watched = jit.native_sources()
    sources = set()
    for path in watched:
        tree = ast.parse(path.read_text(encoding="utf-8"))
        used = set(names_in_kernels(tree))
        for line in tree.body:
            if isinstance(line, ast.ImportFrom) and line.module.startswith("surefoot"):
                home = PACKAGE.joinpath(*line.module.split(".")[1:])
                names = [alias.name for alias in line.names if (alias.asname or alias.name) in used]
                sources |= {(home / name if home.is_dir() else home).with_suffix(".py") for name in names}
    assert PACKAGE / "seeding.py" in sources
    assert sources <= set(watched)
