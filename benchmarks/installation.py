"""Install Surefoot outside the checkout, from a built wheel and from a local git URL, and run the main job.

    python benchmarks/installation.py

The git URL installs the last commit, not the working tree.
"""

import json
import subprocess
import sys
import tempfile
import venv
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parent.parent


def try_out(source: str, place: Path) -> str:
    venv.create(place, with_pip=True)
    subprocess.run([place / "bin/pip", "install", "-q", source], check=True)
    command = [place / "bin/surefoot", "improve", "CartPole-v1", "--max-steps", "200000", "--json", "--quiet"]
    certificate = json.loads(subprocess.run(command, cwd=place, check=True, stdout=subprocess.PIPE).stdout)[
        "certificate"
    ]
    return f"{certificate['verdict']}, gain between {certificate['lower']:.0f} and {certificate['upper']:.0f}"


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        subprocess.run([sys.executable, "-m", "pip", "wheel", "-q", "--no-deps", "-w", scratch, CHECKOUT], check=True)
        print("wheel:", try_out(str(next(scratch.glob("*.whl"))), scratch / "wheel"), flush=True)
        print("git URL:", try_out(f"git+{CHECKOUT.as_uri()}", scratch / "git"))


if __name__ == "__main__":
    main()
