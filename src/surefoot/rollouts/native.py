"""Episodes of a compiled simulator with policy and simulator together in native code, free of the GIL.

It takes the same actions as the batched rollout, and leaves explaining a failure to that one.
"""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from surefoot.errors import SimulatorError
from surefoot.policies.kernels import HEURISTIC, choose_rows, workspace
from surefoot.policies.policy import Policy
from surefoot.policies.rules import Heuristic
from surefoot.rollouts import batched
from surefoot.rollouts.episodes import Allowance, Episodes, Job, Trace, Unfinished
from surefoot.seeding import DRAW, PICK
from surefoot.simulators.compiled import CompiledSimulator
from surefoot.simulators.kernels import derive, is_valid, kernel, new_noise, reseed, to_unit, uncounted

# Episodes stepped together: enough to fill the network's tiles, few enough to stay in the cache.
LANES = 64
# The loop returns to Python after about this many steps, to read the clock and to let Ctrl-C through.
_BURST = 2**19
# A recorded step is its episode, time, action and reward, and then its codes and perhaps its state.
_LOGGED = 4


def can_run(simulator: object, policy: Policy) -> bool:
    return isinstance(simulator, CompiledSimulator) and all(
        component.program is not None and (not isinstance(component, Heuristic) or component.simulator is simulator)
        for component in policy.components
    )


def play(simulator: CompiledSimulator, policy: Policy, job: Job, allowance: Allowance) -> Episodes:
    interface, count, actions = simulator.interface, len(job), simulator.interface.actions.count
    programs = [component.program for component in policy.components if component.program is not None]
    packed = programs[0] if len(programs) == 1 else np.concatenate(programs)
    space = max((workspace(program, actions) for program in programs), key=len)
    mixture = (packed, np.cumsum([0, *map(len, programs)]), np.array(policy.edges, np.float64), space)
    encoding = interface.observations
    model = (
        simulator.parameters,
        *new_noise(),
        encoding.lows,
        encoding.categories,
        simulator.observes,
        interface.masked,
    )
    orders = (job.keys, job.limits, job.time_left, job.first_actions, job.gamma, job.warmup)
    states = batched.first_states(simulator, job)
    totals, lengths, ended, rewards = np.zeros(count), np.zeros(count, np.int64), np.zeros(count, bool), np.zeros(2)
    lanes = (
        np.zeros((LANES, interface.width)),
        np.ones((LANES, actions), bool),
        np.zeros((2, LANES)),
        np.zeros((4, LANES), np.int64),
    )
    lanes[3][0], waiting, spent, pages = -1, 0, 0, []
    while waiting < count or (lanes[3][0] >= 0).any():
        # A burst ends only after a whole sweep of the lanes, so it needs room for one.
        room = allowance.steps - spent - min(LANES, count - waiting + int((lanes[3][0] >= 0).sum()))
        if room < 0 or allowance.late():
            raise Unfinished(spent)
        columns = _LOGGED + interface.width + job.keep_states * simulator.state_size
        burst = int(min(_BURST, room + 1, 2**20 // (columns + actions) + 1 if job.record else _BURST))
        rows = job.record * (burst + LANES)
        page = (np.empty((rows, columns)), np.empty((rows, actions), bool))
        work = (model, mixture, orders, (states, totals, lengths, ended, rewards), lanes, page)
        try:
            waiting, taken = _play(simulator.functions, work, waiting, burst)
        except Exception as error:
            batched.play(simulator, policy, job, allowance)
            raise SimulatorError(f"The simulator failed with {error!r}, and not again on the same noise.") from error
        spent += taken
        pages.append([array[:taken] for array in page])
    episodes = Episodes(totals, lengths, ended, rewards[None])
    return replace(episodes, trace=_trace(simulator, job, pages, states, episodes)) if job.record else episodes


def _trace(simulator: CompiledSimulator, job: Job, pages: list[Any], states: np.ndarray, episodes: Episodes) -> Trace:
    numbers, masks = (np.concatenate(arrays) for arrays in zip(*pages, strict=True))
    order = np.empty(len(numbers), np.int64)
    firsts = np.cumsum(episodes.lengths) - episodes.lengths
    order[firsts[numbers[:, 0].astype(np.int64)] + numbers[:, 1].astype(np.int64)] = np.arange(len(numbers))
    actions, end = numbers[order, 2].astype(np.int64), _LOGGED + simulator.interface.width
    final_codes, cut = np.zeros((len(job), simulator.interface.width)), np.flatnonzero(~episodes.ended)
    if len(cut):
        last_actions = actions[(firsts + episodes.lengths - 1)[cut]]
        final_codes[cut] = batched.look(
            simulator, job, cut, states[cut], episodes.lengths[cut], last_actions, False
        ).codes
    kept = numbers[order, end:] if job.keep_states else None
    return Trace(numbers[order, _LOGGED:end], masks[order], actions, numbers[order, 3], final_codes, kept)


@kernel
def _play(functions: Any, work: Any, waiting: int, burst: int) -> tuple[int, int]:
    """Go on for about `burst` steps. A free lane takes the first episode that is `waiting`.

    Returns the next such episode and the steps taken, which are written on the `page` if it has any rows.
    """
    model, mixture, orders, outcome, lanes, page = work
    observe = functions.observe
    mask = functions.mask
    heuristic = functions.heuristic
    step = functions.step
    parameters, noise, words, lows, categories, observes, masked = model
    packed, offsets, edges, space = mixture
    keys, limits, time_left, first_actions, gamma, warmup = orders
    states, totals, lengths, ended, reward_range = outcome
    codes, masks, numbers, slots = lanes
    draws, discounts = numbers[0], numbers[1]
    episodes, picked, rows, actions = slots[0], slots[1], slots[2], slots[3]
    log, logged_masks = page
    states, codes, masks = uncounted(states), uncounted(codes), uncounted(masks)
    parameters, noise, words = uncounted(parameters), uncounted(noise), uncounted(words)
    lows, categories = uncounted(lows), uncounted(categories)
    size, busy, taken = len(lows), 1, 0
    while taken < burst and busy > 0:
        busy = 0
        for lane in range(LANES):
            if episodes[lane] < 0 and waiting < len(keys):
                episodes[lane], waiting = waiting, waiting + 1
            episode, picked[lane] = episodes[lane], -1
            if episode < 0:
                continue
            busy += 1
            for column in range(size):
                codes[lane, column] = 0.0 if observes else states[episode, column]
            if observes:
                observe(states[episode], codes[lane, :size], parameters)
            if masked:
                for action in range(masks.shape[1]):
                    masks[lane, action] = True
                mask(states[episode], masks[lane], parameters)
            if not is_valid(codes[lane], lows, categories):
                raise ValueError("an observation outside its space")
            if codes.shape[1] > size:
                codes[lane, size] = time_left[episode] - lengths[episode]
            step_key = derive(keys[episode], np.uint64(lengths[episode]))
            draws[lane] = to_unit(derive(step_key, np.uint64(DRAW)))
            pick = to_unit(derive(step_key, np.uint64(PICK))) if len(edges) else 0.0
            low, high = 0, len(edges)
            while low < high:
                middle = (low + high) >> 1
                low, high = (middle + 1, high) if edges[middle] <= pick else (low, middle)
            picked[lane] = low

        # Each component acts once, for all the lanes that picked it.
        for lane in range(LANES):
            index, sharing = picked[lane], 0
            if index >= 0 and packed[offsets[index]] == HEURISTIC:
                given = heuristic(codes[lane, :size], parameters)
                actions[lane] = int(given) if given == math.floor(given) else -1
            elif index >= 0:
                for other in range(lane, LANES):
                    if picked[other] == index:
                        rows[sharing], picked[other], sharing = other, -1, sharing + 1
                program = packed[offsets[index] : offsets[index + 1]]
                choose_rows(program, codes, masks, draws, rows[:sharing], actions, space)

        for lane in range(LANES):
            episode = episodes[lane]
            if episode < 0:
                continue
            time = lengths[episode]
            action = first_actions[episode] if time == 0 and first_actions[episode] >= 0 else actions[lane]
            if not (0 <= action < masks.shape[1] and masks[lane, action]):
                raise ValueError("an illegal action")
            if len(log):
                log[taken, 0], log[taken, 1], log[taken, 2] = episode, time, action
                for column in range(log.shape[1] - _LOGGED):
                    past = column - codes.shape[1]
                    log[taken, _LOGGED + column] = codes[lane, column] if past < 0 else states[episode, past]
                for other in range(masks.shape[1]):
                    logged_masks[taken, other] = masks[lane, other]
            reseed(words, keys[episode], time)
            reward, ended[episode] = step(states[episode], action, noise, parameters)
            if not math.isfinite(reward):
                raise ValueError("a reward that is not finite")
            reward_range[0] = reward if reward < reward_range[0] else reward_range[0]
            reward_range[1] = reward if reward > reward_range[1] else reward_range[1]
            discounts[lane] = 1.0 if time == 0 else discounts[lane] * gamma
            totals[episode] += discounts[lane] * reward if time >= warmup else 0.0
            if len(log):
                log[taken, 3] = reward
            lengths[episode], taken = time + 1, taken + 1
            if ended[episode] or time + 1 == limits[episode]:
                episodes[lane] = -1
    return waiting, taken
