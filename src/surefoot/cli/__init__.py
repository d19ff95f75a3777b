"""The `surefoot` command: parsing and printing only. Heavy imports wait until a verb needs them."""

import io
import sys

import typer

from surefoot.cli import checking, exporting, figures, measuring, reporting, running, tables
from surefoot.errors import SurefootError

app = typer.Typer(
    help="Reinforcement learning that never steps backwards: a better policy with a certificate, or your own back.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for command in (
    running.improve,
    running.resume,
    measuring.evaluate,
    measuring.compare,
    checking.check,
    tables.solve,
    reporting.report,
    exporting.export,
    figures.reproduce,
):
    app.command()(command)


def main() -> None:
    # A letter that the terminal's encoding lacks is printed as its escape, as Python does on standard error.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        app(prog_name="surefoot")
    except SurefootError as error:
        print(f"Error: {error}", file=sys.stderr)
        if error.result is not None and error.result.out is not None:
            print(f"The run so far, with its last certified policy, is in {error.result.out}.", file=sys.stderr)
        sys.exit(2)
