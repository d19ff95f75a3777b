"""Episodes of a compiled simulator with policy and simulator together in native code, free of the GIL.

It takes the same actions as the batched rollout, and leaves explaining a failure to that one.
"""

import math
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from surefoot.errors import SimulatorError
from surefoot.native.draws import picked_component, uniform
from surefoot.native.jit import inner_kernel, kernel
from surefoot.native.pointers import at, uncounted
from surefoot.policies import kernels, vector_kernels
from surefoot.policies.kernels import ACTION, DEFERRED, GROUP, HEURISTIC, PICKED, SLOTS, choose_among, is_plain_greedy
from surefoot.policies.policy import Policy
from surefoot.policies.rules import Heuristic
from surefoot.seeding import DRAW
from surefoot.simulators.batched import loop as batched
from surefoot.simulators.compiled import vector_lanes
from surefoot.simulators.compiled.action_cache import key_of, look_up, new_cache, store
from surefoot.simulators.compiled.kernels import new_noise, reseed
from surefoot.simulators.episodes import Allowance, Episodes, Job, Trace, Unfinished, join
from surefoot.simulators.tally import Tally, add_step, declared_reports
from surefoot.spaces.validity import is_valid

if TYPE_CHECKING:
    from surefoot.simulators.compiled.simulator import CompiledSimulator

# Episodes stepped together: enough to fill the network's tiles, few enough to stay in the cache.
LANES = 64
# The loop returns to Python after about this many steps, to read the clock and to let Ctrl-C through.
_BURST = 2**19
# A recorded step is its episode, time, action and reward, and then its codes and perhaps its state.
_LOGGED = 4
# A lane's slots go on after the policy's own with its episode, and its key in the action cache.
_EPISODE = SLOTS
_KEY = SLOTS + 1


def play(simulator: "CompiledSimulator", policy: Policy, job: Job, allowance: Allowance) -> Episodes:
    if policy.has_memory:  # native code has nowhere to keep it
        return batched.play(simulator, policy, job, allowance)
    interface = simulator.interface
    count = len(job)
    flags = interface.action_space.all_legal(0).shape[1]
    dimensions = interface.vectors.size if interface.vectors else 0
    programs = [component.program for component in policy.components if component.program is not None]
    # The cache is keyed on observations, and a mask may depend on a part of the state that these do not show.
    hidden_masks = interface.masked and simulator.observes
    if interface.vectors:
        listed = None
        vectors = vector_lanes.prepare(interface, job, vector_kernels.workspace(programs), LANES)
    else:
        cache = new_cache(interface.width, len(programs), int(job.limits.sum()), not hidden_masks)
        listed = (job.first_actions, kernels.workspace(programs, flags, LANES), cache)
        vectors = None
    mixture = (*kernels.joined(programs), np.array(policy.edges, np.float64))
    encoding = interface.observations
    noise, words = new_noise()
    keywords = next((part.keywords for part in policy.components if isinstance(part, Heuristic)), {})
    parameters, measures = simulator.extras.arguments(simulator.parameters, keywords)
    tally = Tally.start(job, simulator.measures) if job.signals else None
    model = (parameters, words, encoding.lows, encoding.categories, simulator.observes, interface.masked)
    orders = (job.keys, job.limits, job.time_left, job.gamma, job.warmup)
    states = batched.first_states(simulator, job)
    totals = np.zeros(count)
    lengths = np.zeros(count, np.int64)
    ended = np.zeros(count, bool)
    reward_range = np.zeros(2)
    lanes = (
        np.zeros((LANES, interface.width)),  # codes
        np.ones((LANES, flags), bool),  # masks
        np.zeros((2, LANES)),  # draws and discounts
        np.zeros((SLOTS + 2, LANES), np.int64),
    )
    waiting = 0
    busy = 0
    spent = 0
    pages = []
    while waiting < count or busy:
        # A burst ends only after a whole sweep of the lanes, so it needs room for one.
        room = allowance.steps - spent - min(LANES, count - waiting + busy)
        if room < 0 or allowance.late():
            raise Unfinished(spent)
        columns = _LOGGED + interface.width + job.keep_states * simulator.state_size
        burst = int(min(_BURST, room + 1, 2**20 // (columns + flags + dimensions) + 1 if job.record else _BURST))
        rows = job.record * (burst + LANES)
        page = (np.empty((rows, columns)), np.empty((rows, flags), bool), np.empty((rows, dimensions)))
        bonuses = np.zeros(rows)
        measuring = None if tally is None else (tally, measures, bonuses)
        work = (model, mixture, orders, (states, totals, lengths, ended, reward_range), lanes, page)
        try:
            waiting, busy, taken = _play(
                simulator.functions, noise, work, listed, vectors, measuring, waiting, busy, burst
            )
        except Exception as error:
            batched.play(simulator, policy, job, allowance)
            raise SimulatorError(f"The simulator failed with {error!r}, and not again on the same noise.") from error
        spent += taken
        pages.append([array[:taken] for array in (*page, bonuses)])
    signals = {} if tally is None else tally.outcome(job, declared_reports(job, simulator.measures))
    final_states = states if job.keep_final_states else None
    episodes = Episodes(totals, lengths, ended, reward_range[None], final_states=final_states, **signals)
    return replace(episodes, trace=_trace(simulator, job, pages, states, episodes)) if job.record else episodes


def _trace(simulator: "CompiledSimulator", job: Job, pages: list[Any], states: np.ndarray, episodes: Episodes) -> Trace:
    numbers, masks, vectors, bonuses = (join(arrays) for arrays in zip(*pages, strict=True))
    order = np.empty(len(numbers), np.int64)
    firsts = np.cumsum(episodes.lengths) - episodes.lengths
    order[firsts[numbers[:, 0].astype(np.int64)] + numbers[:, 1].astype(np.int64)] = np.arange(len(numbers))

    def ordered(array: np.ndarray) -> np.ndarray:
        # `take` is several times quicker than indexing by an array.
        return array.take(order, axis=0)

    actions = ordered(vectors if simulator.interface.vectors else numbers[:, 2].astype(np.int64))
    end = _LOGGED + simulator.interface.width
    final_codes = np.zeros((len(job), simulator.interface.width))
    cut = np.flatnonzero(~episodes.ended)
    if len(cut):
        last_actions = actions[(firsts + episodes.lengths - 1)[cut]]
        last = batched.look(simulator, job, cut, states[cut], episodes.lengths[cut], last_actions, acting=False)
        final_codes[cut] = last.codes
    codes = ordered(numbers[:, _LOGGED:end])
    kept = ordered(numbers[:, end:]) if job.keep_states else None
    priced = ordered(bonuses) if job.prices else None
    return Trace(codes, ordered(masks), actions, ordered(numbers[:, 3]), final_codes, kept, priced)


@inner_kernel
def _as_index(action: float) -> int:
    return int(action) if action == math.floor(action) and action >= 0 else -1


@kernel
def _play(
    functions: Any,
    noise: Any,
    work: Any,
    listed: Any,
    vectors: Any,
    measuring: Any,
    waiting: int,
    busy: int,
    burst: int,
) -> tuple[int, int, int]:
    """Go on for about `burst` steps. The first `busy` lanes hold episodes, and a free one takes the first `waiting`.

    Returns those two numbers again and the steps taken, which are written on the `page` if it has any rows. One of
    `listed` and `vectors` is None, and Numba leaves out the branches for that kind of action. It does the same
    for `measuring`.
    """
    model, mixture, orders, outcome, lanes, page = work
    observe = functions.observe
    mask = functions.mask
    heuristic = functions.heuristic
    step = functions.step
    parameters, words, lows, categories, observes, masked = model
    programs, starts, edges = mixture
    keys = at(orders[0], 0)
    limits = at(orders[1], 0)
    time_left = at(orders[2], 0)
    gamma = orders[3]
    warmup = orders[4]
    count = len(orders[0])
    states = uncounted(outcome[0])
    totals = at(outcome[1], 0)
    lengths = at(outcome[2], 0)
    ended = at(outcome[3], 0)
    codes = uncounted(lanes[0])
    masks = uncounted(lanes[1])
    numbers = lanes[2]
    slots = lanes[3]
    draws = at(numbers, 0)
    discounts = at(numbers, LANES)
    reward_range = at(outcome[4], 0)
    picked = at(slots, PICKED * LANES)
    actions = at(slots, ACTION * LANES)
    episodes = at(slots, _EPISODE * LANES)
    cache_keys = at(slots, _KEY * LANES)
    log, logged_masks, logged_vectors = page
    if listed is not None:
        first_actions = at(listed[0], 0)
        space = at(listed[1], 0)
        cache = at(listed[2], 0)
    if vectors is not None:
        rows = uncounted(vectors.actions)
        acting = (at(rows, 0), at(vectors.table, 0), len(vectors.table))
        forced = at(vectors.first_actions, 0)
        room = (at(vectors.room.features, 0), at(vectors.room.outputs, 0), at(vectors.room.space, 0))
        projected = vectors.projected
        heuristic_row = functions.heuristic_row
        project = functions.project
        step_row = functions.step_row
    parameters = uncounted(parameters)
    noise = uncounted(noise)
    words = uncounted(words)
    lows = uncounted(lows)
    categories = uncounted(categories)
    size = len(lows)
    width = codes.shape[1]
    options = masks.shape[1]
    taken = 0
    while taken < burst and (busy > 0 or waiting < count):
        while busy < LANES and waiting < count:
            episodes[busy] = waiting
            discounts[busy] = 1.0
            busy += 1
            waiting += 1

        # Observe, and find each action that needs no pass of a program.
        for lane in range(busy):
            episode = episodes[lane]
            seen = at(codes, lane * width)
            legal = at(masks, lane * options)
            state = at(states, episode * states.shape[1])
            time = lengths[episode]
            for column in range(size):
                seen[column] = 0.0 if observes else state[column]
            if observes:
                observe(states[episode], codes[lane, :size], parameters)
            if masked:
                for action in range(options):
                    legal[action] = 1
                mask(states[episode], masks[lane], parameters)
            if not is_valid(seen, lows, categories):
                raise ValueError("an observation outside its space")
            if width > size:
                seen[size] = time_left[episode] - time
            index = picked_component(at(edges, 0), len(edges), keys[episode], time)
            start = at(starts, index)[0]
            picked[lane] = start
            program = at(programs, start)
            if program[0] == HEURISTIC:
                picked[lane] = -1
            if listed is not None:
                cache_keys[lane] = 0
                if program[0] == HEURISTIC:
                    actions[lane] = _as_index(heuristic(codes[lane, :size], parameters))
                elif not is_plain_greedy(program):
                    draws[lane] = uniform(keys[episode], time, np.int64(DRAW))
                else:
                    cache_keys[lane] = key_of(cache, index, seen, width)
                    actions[lane] = look_up(cache, cache_keys[lane]) if cache_keys[lane] else -1
                    if actions[lane] >= 0:
                        picked[lane] = -1
                        cache_keys[lane] = 0
            if vectors is not None:
                draws[lane] = uniform(keys[episode], time, np.int64(DRAW))
                if vector_lanes.begin(acting, lane, forced, episode, time):
                    picked[lane] = -1
                elif program[0] == HEURISTIC or vector_kernels.needs_anchor(program):
                    heuristic_row(codes[lane, :size], rows[lane], parameters)
                    vector_lanes.require_legal(acting, lane, legal)

        group = at(slots, GROUP * LANES)
        if listed is not None:
            batch = (at(codes, 0), width, at(masks, 0), options, options, draws, actions)
            choose_among(at(programs, 0), picked, batch, np.int64(0), busy, group, space)
        if vectors is not None:
            shown = (at(codes, 0), width, at(masks, 0), options, draws)
            vector_kernels.choose_among(at(programs, 0), picked, shown, acting, busy, group, room)

        # Step each lane, and record it.
        stepped = busy
        busy = 0
        for lane in range(stepped):
            episode = episodes[lane]
            action = actions[lane]
            legal = at(masks, lane * options)
            time = lengths[episode]
            discount = discounts[lane]
            if listed is not None:
                if action == DEFERRED:
                    action = _as_index(heuristic(codes[lane, :size], parameters))
                if cache_keys[lane]:
                    store(cache, cache_keys[lane], action)
                action = first_actions[episode] if time == 0 and first_actions[episode] >= 0 else action
                if not (0 <= action < options and legal[action]):
                    raise ValueError("an illegal action")
            entry = at(log, taken * log.shape[1])
            if len(log):
                entry[0] = episode
                entry[1] = time
                entry[2] = action
                seen = at(codes, lane * width)
                state = at(states, episode * states.shape[1])
                for column in range(log.shape[1] - _LOGGED):
                    entry[_LOGGED + column] = seen[column] if column < width else state[column - width]
                for other in range(options):
                    at(logged_masks, taken * options)[other] = legal[other]
            reseed(words, keys[episode], time)
            if listed is not None:
                reward, over = step(states[episode], action, noise, parameters)
            if vectors is not None:
                if len(log):
                    vector_lanes.copy_to(acting, lane, at(logged_vectors, taken * acting[2]))
                if projected:
                    project(codes[lane, :size], rows[lane], parameters)
                if projected or masked:
                    vector_lanes.require_legal(acting, lane, legal)
                reward, over = step_row(states[episode], rows[lane], noise, parameters)
            if not math.isfinite(reward):
                raise ValueError("a reward that is not finite")
            reward_range[0] = reward if reward < reward_range[0] else reward_range[0]
            reward_range[1] = reward if reward > reward_range[1] else reward_range[1]
            totals[episode] += discount * reward if time >= warmup else 0.0
            if len(log):
                entry[3] = reward
            if measuring is not None:
                stops = over or time + 1 == limits[episode]
                bonus = add_step(measuring[0], episode, measuring[1], time >= warmup, discount, stops)
                if len(log):
                    measuring[2][taken] = bonus
            lengths[episode] = time + 1
            ended[episode] = over
            taken += 1
            # Episodes that go on move to the front, so that no work goes to an empty lane.
            episodes[busy] = episode
            discounts[busy] = discount * gamma
            busy += not (over or time + 1 == limits[episode])
    return waiting, busy, taken
