"""Live progress on standard error."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from surefoot.records import Accepted, AnyRecord, Proposed, Refused, Staked, Started, Stopped
from surefoot.rollouts.runner import Runner


@contextmanager
def shown(runner: Runner, wanted: bool) -> Iterator[list[Callable[[AnyRecord], object]]]:
    """Gives the listeners that print each record. On a terminal, a status line below them keeps moving."""
    if not wanted:
        yield []
        return
    from rich.console import Console
    from rich.live import Live
    from rich.text import Text

    # No markup: names that come from the user are printed as they are.
    console = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)
    budget = runner.budget

    def status() -> Text:
        spent = f"{runner.episodes:,} episodes, {budget.steps:,} steps, {budget.seconds:.0f} s"
        return Text(f"{spent}, {max(0.0, 1 - budget.used):.0%} of the budget left", "dim")

    def show(record: AnyRecord) -> None:
        if line := describe(record, runner):
            style = "green" if isinstance(record, Accepted) else None
            console.print(f"{record.seconds:6.1f} s  {record.budget_left:4.0%} left  {line}", style=style)

    if not console.is_terminal:
        yield [show]
        return
    with Live(console=console, get_renderable=status, transient=True, refresh_per_second=4, redirect_stdout=False):
        yield [show]


def describe(record: AnyRecord, runner: Runner) -> str | None:
    def now(value: float | None) -> str:
        return "" if value is None else f"; {runner.objective.unit} now about {value:.5g}"

    if isinstance(record, Started):
        return f"{'Resuming' if record.attempt else 'Improving'} {runner.simulator.name}: {record.objective}"
    if isinstance(record, Proposed) and record.alpha is None:
        return f"refused round {record.round} ({record.method}): {record.reason}{now(record.current_return)}"
    if isinstance(record, Proposed) and record.round == 1:
        return f"round 1 ({record.method}): {record.reason}"
    if isinstance(record, Accepted):
        passed = "tested in the model" if runner.simulator.capabilities.model else "certified"
        untested = "for the audit to test" if record.provisional else "untested"
        how = untested if record.test is None else f"{passed} on {record.test.episodes:,} pairs"
        return f"accepted a step of {record.alpha:.3g}, {how}{now(record.current_return)}"
    if isinstance(record, Refused):
        return f"refused a step of {record.alpha:.3g}: its test failed after {record.test.episodes:,} pairs"
    if isinstance(record, Staked) and record.purpose == "audit":
        return "auditing the final policy against the baseline"
    if isinstance(record, Stopped) and record.reason == "interrupted":
        return "interrupted: any accepted steps get a brief audit; press Ctrl-C again to stop at once"
    return None
