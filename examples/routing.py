"""Routing jobs to unequal servers, as a SimPy model that calls its rule.

Run it with `python examples/routing.py`, or with
`surefoot improve examples/routing.py:routing --baseline examples/routing.py:shortest_queue`.
"""

import random

import simpy
from gymnasium.spaces import Box

import surefoot

ARRIVAL_RATE = 4.9
SERVICE_RATES = (4.0, 2.0, 1.0)
SHIFT = 40  # jobs arrive for this long, and are then all finished


def shortest_queue(queues):
    return min(range(len(queues)), key=lambda server: queues[server])


def model(decide, seed):
    """The time that the jobs of one shift spend in the system, in all."""
    noise = random.Random(seed)
    env = simpy.Environment()
    servers = [simpy.Resource(env) for _ in SERVICE_RATES]
    spent = 0.0

    def job(work):
        nonlocal spent
        arrived = env.now
        chosen = decide([server.count + len(server.queue) for server in servers], total=spent)
        with servers[chosen].request() as turn:
            yield turn
            yield env.timeout(work / SERVICE_RATES[chosen])
        spent += env.now - arrived

    def arrivals():
        while True:
            yield env.timeout(noise.expovariate(ARRIVAL_RATE))
            if env.now > SHIFT:
                return
            env.process(job(noise.expovariate(1.0)))

    env.process(arrivals())
    env.run()
    return spent


routing = surefoot.CallbackSimulator(model, Box(0, float("inf"), (3,)), 3, costs=True)


def main(max_steps=None):
    result = surefoot.improve(routing, baseline=shortest_queue, max_steps=max_steps)
    print(result)
    return result


if __name__ == "__main__":
    policy = main().policy
    print(f"One shift under the new policy costs {model(policy, seed=1):.1f}.")
