"""The plan of a job's chunks, and playing them in this process: one after another, or on threads.

A job is finished exactly when its steps fit the allowance, in whatever order its chunks were played.
"""

import math
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from functools import partial
from itertools import pairwise
from threading import Event
from typing import TypeVar

import numpy as np

from surefoot.policies.policy import Policy
from surefoot.simulators.episodes import Allowance, Episodes, Job, Revocable, Unfinished
from surefoot.simulators.protocol import Pace, Simulator
from surefoot.spaces.interface import Interface

# A step of native code is taken to cost more in proportion, once its observation is wider than this.
_PLAIN_WIDTH = 32

Work = TypeVar("Work")


def chunk_count(pace: Pace, interface: Interface, episodes: int, steps: float) -> int:
    """How many chunks a job of about this many steps is worth cutting into."""
    if pace.native:
        units = 2 * steps * max(1, interface.width / _PLAIN_WIDTH) / pace.chunk_steps
        # The rows of one state's actions fill the network's tiles by themselves.
        most = episodes if interface.per_action else max(2, episodes // pace.native_rows)
        return _power_of_two(min(units, max(2 * math.sqrt(units), units / 4), most))
    by_steps = min(2 * steps / pace.chunk_steps, episodes // pace.min_batch)
    # A batch pays for each step whatever its rows, so it keeps many of them.
    batches = episodes / (4 * pace.min_batch) if pace.min_batch > 1 else 1
    return _power_of_two(max(by_steps, min(batches, 2 * math.sqrt(batches))))


def fewest_chunks(interface: Interface, episodes: int) -> int:
    """With fewer, one step of a chunk's episodes would take too much memory."""
    return math.ceil(episodes / max(1, 2**22 // interface.step_width))


def spans(length: int, count: int) -> list[tuple[int, int]]:
    """At most `count` even stretches that cover `length` places."""
    count = min(count, length)
    return list(pairwise(length * place // count for place in range(count + 1)))


def cut(job: Job, count: int) -> list[Job]:
    return [job] if count == 1 else [job.part(*span) for span in spans(len(job), count)]


def expected_steps(job: Job, mean_length: float) -> float:
    return float(np.minimum(job.limits, mean_length).sum())


def in_order(simulator: Simulator, policy: Policy, chunks: list[Job], allowance: Allowance) -> list[Episodes]:
    return in_turn(partial(simulator.play, policy), chunks, allowance)


def in_turn(play: Callable[[Work, Allowance], Episodes], pieces: list[Work], allowance: Allowance) -> list[Episodes]:
    """Each piece gets what those before it have left of the allowance."""
    parts = []
    spent = 0
    for piece in pieces:
        try:
            parts.append(play(piece, allowance.less(spent)))
        except Unfinished as unfinished:
            raise Unfinished(spent + unfinished.args[0]) from None
        spent += parts[-1].steps
    return parts


def on_threads(
    pool: ThreadPoolExecutor,
    helpers: int,
    simulator: Simulator,
    policy: Policy,
    chunks: list[Job],
    allowance: Allowance,
) -> list[Episodes]:
    """This thread and its `helpers` each take the next chunk that is waiting, until one of them fails."""
    stop = Event()
    waiting = iter(list(enumerate(chunks)))
    parts = dict[int, Episodes]()
    allowance = Revocable.of(*allowance, stop)
    spent = [0] * (helpers + 1)

    def work(thread: int) -> None:
        try:
            for place, chunk in waiting:
                parts[place] = simulator.play(policy, chunk, allowance.less(sum(spent)))
                spent[thread] += parts[place].steps
        except Unfinished as unfinished:
            spent[thread] += unfinished.args[0]
            stop.set()
        except BaseException:
            stop.set()
            raise

    try:
        futures = [pool.submit(work, thread + 1) for thread in range(helpers)]
        work(0)
        wait(futures)
    finally:
        stop.set()
    for future in futures:
        future.result()
    if len(parts) < len(chunks) or sum(spent) > allowance.steps:
        raise Unfinished(sum(spent))
    return [parts[place] for place in range(len(chunks))]


def _power_of_two(most: float) -> int:
    """Such a count shares out evenly among the usual numbers of workers."""
    return 1 << (max(1, int(most)).bit_length() - 1)
