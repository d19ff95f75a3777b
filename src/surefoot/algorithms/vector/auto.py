"""The default learner of vector actions: twins where a state is cheap to restore, and replay where it is not."""

from typing import Any

from surefoot.algorithms.auto import Either, Turns
from surefoot.algorithms.evolving import Evolving, settles_slowly
from surefoot.algorithms.learner import Learner
from surefoot.algorithms.noise import steps_are_noisy
from surefoot.algorithms.replay.learner import Replay
from surefoot.algorithms.vector.twins import Twins
from surefoot.cpi.parts import Round
from surefoot.policies.tables import Uniform
from surefoot.simulators.protocol import Simulator


def default_vector_learner(simulator: Simulator) -> Learner[Any]:
    """Shared noise cancels between twins, while it hides an action's effect from a critic.

    Without noise, replay learns more from each step. So it then learns alone in an env, and by turns with twins in an
    array simulator, where steps are cheap.
    """
    if simulator.capabilities.lockstep:
        partner = Either(Evolving(), Replay(), first_suits=settles_slowly)
        return Either(Twins(), Turns(Twins(), partner), first_suits=_twins_suffice)
    return Either(Turns(Twins(), Replay()), Replay(), first_suits=_is_worth_branching)


def _twins_suffice(round: Round) -> bool:
    return steps_are_noisy(round) and not settles_slowly(round)


def _is_worth_branching(round: Round) -> bool:
    runner = round.runner
    # Twins mend a rule. With none, the faults are large enough for a critic to see through any noise.
    if isinstance(round.policy.heaviest, Uniform) or not runner.simulator.can_restore():
        return False
    walk = runner.play(round.policy, round.stream.keys(1), limits=min(2, runner.objective.steps), keep_states=True)
    assert walk.recorded.states is not None
    restored = runner.play(round.policy, round.stream.keys(1), starts=walk.recorded.states[-1:], limits=1)
    return not restored.replayed and steps_are_noisy(round)
