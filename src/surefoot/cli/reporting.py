"""`surefoot report`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import surefoot
from surefoot.cli import names, values
from surefoot.cli import options as o


def report(
    run: Annotated[Path, Argument(help="The stored run's folder.", show_default=False)],
    out: Annotated[Path | None, Option(help="The page to write. Default: report.html in the run's folder.")] = None,
    labels: Annotated[
        str | None, Option("--names", help="Names for people to read, as JSON. Default: the run's.")
    ] = None,
    as_json: o.Json = False,
) -> None:
    """Write a stored run's report: one HTML page that works offline."""
    with names.reporting(as_json) as results:
        path = str(surefoot.report(run, out, names=values.json_object("--names", labels)))
        results.append({"report": path} if as_json else path)
