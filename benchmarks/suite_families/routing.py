"""Which of several unequal servers gets the next job."""

from suite_model import Model, compiled, normalised

from surefoot import Objective

SERVICE_RATES = (4.0, 2.0, 1.0)
SERVERS = len(SERVICE_RATES)
ROOM = 12
REFUSAL_COST = 100


def parallel_queues(load: float, rule: str) -> Model:
    """The state is the jobs at each server, in continuous time. The action is where an arrival would go.

    A step costs the number of jobs, and a job sent to a full queue is lost. The rule picks the "shortest" queue, or the
    "quickest", where the job is expected to finish first.
    """
    return Model(
        apply=_route,
        rule=_best_queue,
        chances=normalised([*SERVICE_RATES, load * sum(SERVICE_RATES)]),
        parameters=[rule == "quickest"],
        actions=SERVERS,
        start=[0] * SERVERS,
        highs=[ROOM] * SERVERS,
        objective=Objective.average(4_000, warmup=1_000, costs=True),
    )


@compiled
def _route(state, action, event, parameters):
    cost = state[0] + state[1] + state[2]
    if event < SERVERS:
        state[event] = max(state[event] - 1, 0.0)
    elif state[action] < ROOM:
        state[action] += 1
    else:
        cost += REFUSAL_COST
    return -cost


@compiled
def _best_queue(state, parameters):
    chosen = 0
    least = 1e9
    for server in range(SERVERS):
        wait = (state[server] + 1) / (SERVICE_RATES[server] if parameters[0] else 1.0)
        if state[server] < ROOM and wait < least:
            chosen = server
            least = wait
    return chosen
