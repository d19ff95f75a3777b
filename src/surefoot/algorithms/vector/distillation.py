"""Free-standing networks in place of a policy of vector actions."""

from collections.abc import Iterator

import numpy as np

from surefoot.algorithms import learning
from surefoot.algorithms.vector.actor import Actor, Inputs
from surefoot.algorithms.vector.ordering import find_ordered
from surefoot.algorithms.vector.starting import free_frame, imitate
from surefoot.cpi.parts import Round
from surefoot.policies.correction import Correction
from surefoot.policies.heads import Head
from surefoot.policies.policy import Policy
from surefoot.simulators.episodes import join

LESSONS = 3
LEAST_STEPS_A_LESSON = 16_384
UPDATES_A_LESSON = 4_000
# A lesson's episodes are played with this much noise, in units, so that the pupil learns the way back from a slip.
SLIPS = 0.1


def pupils(round: Round) -> Iterator[Policy]:
    """DAgger (Ross, Gordon and Bagnell, 2011): the heaviest component labels its own states, and then each pupil's."""
    runner = round.runner
    interface = round.policy.interface
    space = interface.vectors
    assert space is not None
    main = round.policy.heaviest
    teacher = round.policy.with_only(main)
    head = Head(space, main.ordered if isinstance(main, Correction) else find_ordered(round, space))
    room = learning.MOST_NUMBERS / LESSONS / (interface.step_width + head.outputs)
    steps = max(LEAST_STEPS_A_LESSON, runner.pace(teacher).work_steps / 16)
    steps = min(steps, room, runner.affordable_steps(0.6) / LESSONS)

    trace = learning.collect(round, teacher, steps, length=runner.mean_length).recorded
    actor = Actor(teacher, free_frame(head, trace.actions))
    width = int(np.clip(16 * space.size, 64, 512))  # it must copy the rule too, and not only correct it
    network = actor.new_network((width, max(64, width // 2)), round.stream.generator())
    inputs: Inputs = actor.read(trace.view)
    actions = trace.actions
    network.standardise(inputs.features)
    for lesson in range(LESSONS):
        if lesson:
            view = learning.collect(round, actor.policy(network, SLIPS), steps, length=runner.mean_length).recorded.view
            inputs = join([inputs, actor.read(view)])
            actions = np.concatenate([actions, teacher.choose(view, *round.stream.generator().random((2, len(view))))])
        imitate(round, actor, network, inputs, actions, UPDATES_A_LESSON)
        yield actor.policy(network)
