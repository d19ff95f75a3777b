"""The audit on a finite history: once, on scenarios that nothing else has touched, with the scenario as the unit."""

import math
from dataclasses import replace

import numpy as np

from surefoot.certify.audit import USUAL_PAIRS, Audit, in_blocks, largest_tail
from surefoot.certify.auditor import AUDIT_SHARE, Auditor
from surefoot.certify.certifier import Certifier
from surefoot.certify.evidence import ScenarioPairs
from surefoot.estimation.paired import Pairs
from surefoot.estimation.scenarios import replays_for
from surefoot.policies.policy import Policy
from surefoot.records import Certificate, OnScenarios
from surefoot.seeding import Stream
from surefoot.simulators.episodes import join

# The latest so many of the earlier scenarios fix the lowest cap.
MOST_PILOT_SCENARIOS = 500


class ScenarioAuditor(Auditor):
    """Returns differ far more between scenarios than between policies, so the cap comes from the earlier pairs."""

    replays = 1

    def play(self, pairs: int = USUAL_PAIRS, *, until_settled: bool, thrifty: bool = False) -> None:
        runner = self.runner
        assert runner.scenarios is not None
        held_out = runner.scenarios.audit
        with runner.budget.stretched():
            if self.audit is None:
                with runner.budget.at_most(0.6 * runner.budget.left):
                    self.audit = self._open(pairs)
            if self.audit is not None:
                self.audit.play(runner, self.evidence, len(held_out))
                self._answer_outliers(1.0)

    def certificate(self) -> Certificate | None:
        certificate = super().certificate()
        if certificate is None:
            return None
        assert self.audit is not None and self.runner.scenarios is not None
        missing = self.audit.missing_pairs(self.runner)
        needed = len(self.audit) + math.ceil(missing) if 0 < missing < math.inf else None
        return replace(certificate, scenarios=OnScenarios(len(self.runner.scenarios.earlier), self.replays, needed))

    def _open(self, pairs: int) -> Audit:
        runner = self.runner
        split = runner.scenarios
        assert split is not None
        new, old = self.policies
        earlier = split.earlier[::-1][:MOST_PILOT_SCENARIOS]
        steps = AUDIT_SHARE * runner.affordable_steps(1) if runner.budget.elastic else runner.affordable_steps(1)
        share = len(split.audit) / (len(split.audit) + len(earlier))
        episodes = min(pairs, share * steps / (2 * runner.mean_length))
        self.replays = replays_for(runner, self.policies, split.audit, episodes, self.stream.child("replays"))
        self.evidence = ScenarioPairs(runner, new, old, self.stream.child("held out"), split.audit, self.replays)

        pilot = list[Pairs]()
        evidence = ScenarioPairs(runner, new, old, self.stream.child("pilot"), earlier, self.replays)
        in_blocks(runner, evidence, 0, len(earlier), pilot.append)
        seen = join(pilot) if pilot else None
        known = runner.return_range is not None
        base = float(np.abs(seen.differences).max()) if seen is not None and not known else 0.0
        terms = (self.risk, base or self.certifier.cap, known, largest_tail(runner, seen))
        return Audit(*terms, scales=self._scales(pilot), planned=len(split.audit))

    def _answer_outliers(self, share: float) -> None:
        """A scenario's pair is a mean over its replays, which an outcome in one of them moves by its share."""
        assert self.audit is not None
        budget = self.runner.budget
        with budget.at_most(share * budget.left):
            cap = max(self.audit.base, self.certifier.cap) if self.replays == 1 else self.audit.base * self.replays
            self.audit.hazard = self.certifier.hazard(cap, self.policies, self.stream.child("hazards")) / self.replays

    @property
    def _is_cut_off(self) -> bool:
        """A scenario has no long run to check."""
        return False


def auditor_for(
    certifier: Certifier, new: Policy, old: Policy, stream: Stream, risk: float, carried: Audit | None = None
) -> Auditor:
    kind = Auditor if certifier.runner.scenarios is None else ScenarioAuditor
    return kind(certifier, new, old, stream, risk, carried)
