"""`surefoot report`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import surefoot
from surefoot.cli import names
from surefoot.cli import options as o
from surefoot.cli.naming import Names, typed_names


def report(
    run: Annotated[Path, Argument(help="The stored run's folder.", show_default=False)],
    out: Annotated[Path | None, Option(help="The page to write. Default: report.html in the run's folder.")] = None,
    given_names: Names = None,
    as_json: o.Json = False,
) -> None:
    """Write a stored run's report: one HTML page that works offline."""
    with names.reporting(as_json) as results:
        path = str(surefoot.report(run, out, names=typed_names(given_names)))
        results.append({"report": path} if as_json else path)
