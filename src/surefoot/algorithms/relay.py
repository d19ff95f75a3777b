"""Two choosers by turns. One keeps the turn while it gains, so a run halts only when both have stalled."""

from dataclasses import dataclass, replace

import numpy as np

from surefoot.cpi.parts import Chooser, Proposal, Round


@dataclass(frozen=True)
class Relay:
    choosers: tuple[Chooser, ...]
    first: int = 0

    def propose(self, round: Round) -> Proposal:
        memory = dict(round.memory)
        turn, leader, accepted, progress = (
            int(value) for value in memory.pop("relay", (self.first, -1, round.accepted, 1))
        )
        if round.accepted > accepted:
            # The held policy has moved, so the other starts again from it, unless what it knows is true of any policy.
            leader = turn
            kept = [at for at, chooser in enumerate(self.choosers) if at == turn or hasattr(chooser, "timeless")]
            memory = {name: array for name, array in memory.items() if int(name.partition(".")[0]) in kept}
        elif not progress:
            turn = self._next_turn(leader, round)
        prefix = f"{turn}."
        own = {name.removeprefix(prefix): memory.pop(name) for name in list(memory) if name.startswith(prefix)}
        proposal = self.choosers[turn].propose(replace(round, memory=own))
        memory |= {prefix + name: array for name, array in proposal.memory.items()}
        return replace(proposal, memory=memory | {"relay": np.array([turn, leader, round.accepted, proposal.progress])})

    def _next_turn(self, leader: int, round: Round) -> int:
        """Until one has made a step they alternate. After that the leader gets all rounds but the last but one."""
        if leader < 0:
            return (self.first + round.stalls) % len(self.choosers)
        return (leader + (round.second_last_chance)) % len(self.choosers)
