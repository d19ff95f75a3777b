"""`surefoot reproduce`."""

import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from surefoot.cli import names
from surefoot.cli import options as o
from surefoot.experiments import EXPERIMENTS


def reproduce(
    experiments: Annotated[
        list[str] | None, Argument(metavar="[NAME]...", help=f"Any of {', '.join(EXPERIMENTS)}. Default: all.")
    ] = None,
    out: Annotated[Path, Option(help="The folder for each figure and its measurements.")] = Path("figures"),
    as_json: o.Json = False,
) -> None:
    """Run the paper's experiments and draw them."""
    from surefoot.experiments import running

    with names.reporting(as_json) as results:
        done = []
        for name in running.chosen(experiments or ()):
            print(f"Running {name}", file=sys.stderr)
            done.append(running.reproduce(name, out))
        results.extend([{"experiments": done}] if as_json else done)
