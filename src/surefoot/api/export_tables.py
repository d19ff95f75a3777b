"""What an exported table needs besides its policy: the states to list, and their names and masks."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from surefoot.api.options import Settings
from surefoot.api.reopening import Past
from surefoot.api.session import session
from surefoot.checks.guard import Guard
from surefoot.errors import SurefootError
from surefoot.exports.labels import every_mask, legend_of
from surefoot.exports.lookup import Legend
from surefoot.policies.adapting import as_policy
from surefoot.policies.policy import Policy
from surefoot.policies.tabulating import MOST_STATES, Grid, may_have_grid, table_obstacle
from surefoot.rollouts.budget import Budget
from surefoot.rollouts.runner import Runner
from surefoot.runs.attachments import StateSample, read_attachment
from surefoot.runs.distilled import Distilled
from surefoot.runs.reading import read_outline
from surefoot.runs.result import Result
from surefoot.runs.whole_numbers import find_grid
from surefoot.spaces.interface import Interface
from surefoot.spaces.naming import Naming


@dataclass
class Origin:
    """Where a policy comes from. Its problem is built only if that may help."""

    policy: Policy
    past: Past | None
    problem: Any  # as passed again
    env_kwargs: dict[str, Any] | None
    _reopened: Result | None = None

    def result(self) -> Result:
        """The run's, with as much of the user's code back in it as is at hand."""
        assert self.past is not None
        return self._reopened or self.past.with_code(None)

    def grid(self, held: Any) -> Grid | None:
        """The whole numbers that a table lists, or None if the space is finite. Raises if no table will do."""
        interface = self.policy.interface
        obstacle = table_obstacle(interface)
        if obstacle is None:
            return None
        if may_have_grid(interface):
            if (grid := held.grid if isinstance(held, Distilled) else self._stored_grid()) is not None:
                return grid
            if self.problem is None and (self.past is None or self.past.problem is None):
                obstacle += (
                    ". If they are whole numbers, pass the problem again to show that: problem=..., or --problem"
                )
            else:
                with self._opened() as (policy, runner):
                    if (grid := find_grid(runner, policy)) is not None:
                        return grid
                obstacle += f", or whole numbers that make more than {MOST_STATES:,} states"
        raise SurefootError(f"A look-up table cannot hold this policy: {obstacle}. Export to ONNX instead.")

    def legend(self, interface: Interface, masks: Any) -> Legend:
        """`interface` is the table's."""
        finite = not table_obstacle(interface)
        if masks is not None and not (finite and interface.masked):
            raise SurefootError("masks are for the table of a finite problem whose policy was trained with masks.")
        given = None if masks is None else every_mask(interface, masks)
        known = self.past is not None and self.past.problem is not None
        if not finite or not (self.problem is not None or (interface.masked and known)):
            return Legend(masks=given)
        with self._opened() as (_, runner):
            return legend_of(runner, interface, given)

    @contextmanager
    def _opened(self) -> Iterator[tuple[Policy, Runner]]:
        """The policy with the user's code back in it, and a runner. It refuses a problem that is another."""
        settings = Settings(env_kwargs=self.env_kwargs, use_time=self.policy.interface.timed, workers=1)
        if self.past is None:
            with session(self.problem, settings, Budget()) as runner:
                yield as_policy(self.policy, runner.simulator), runner
            return
        with self.past.reopened(settings) as (result, runner):
            self.past.is_same_problem(Guard(runner))
            self._reopened = result
            yield result.policy, runner

    def _stored_grid(self) -> Grid | None:
        if self.past is None or self.past.manifest is None or (folder := self.past.result.out) is None:
            return None
        sample = read_attachment(folder, read_outline(folder, self.past.manifest).committed, StateSample)
        return None if sample is None else sample.grid


def about_grid(grid: Grid, naming: Naming) -> str:
    ranges = ", ".join(map("{} from {:,} to {:,}".format, naming.columns, grid.lows, grid.highs))
    if grid.declared:
        return f"Every observation that was seen holds whole numbers, so the table has those of the space: {ranges}."
    return (
        f"The table has only the whole numbers that some episodes spanned: {ranges}. The policy may meet others, and "
        "the certificate is for what it does there too. A Box with bounds, or another format, covers them all."
    )
