"""Measures `solve`: errors against reference values, then CPU time beside QuantEcon's modified policy iteration.

    python benchmarks/solve.py [--states 100000 1000000]

It needs `pip install quantecon`. Both tools get the same sparse matrix, one thread and the same stopping rule.
"""

import argparse
import resource
import sys
import time

import numpy as np
from quantecon.markov import DiscreteDP
from scipy import sparse
from threadpoolctl import threadpool_limits

from surefoot.tabular.chains import chain_of_actions, chain_values
from surefoot.tabular.examples import garnet
from surefoot.tabular.mdp import MDP
from surefoot.tabular.policy_iteration import look_ahead
from surefoot.tabular.solve import solve

GAMMA, TOLERANCE, ACTIONS, SUCCESSORS = 0.99, 1e-11, 10, 10
MOST_ITERATIONS = 100_000
# Computed with QuantEcon's DiscreteDP on Gymnasium 1.4, without time limits, and rounded to ten decimals.
REFERENCES = {
    "FrozenLake-v1": 0.5420259320,
    "FrozenLake8x8-v1": 0.4146403618,
    "Taxi-v4": 6.3274643149,
    "CliffWalking-v1": -12.2478977001,
}


def banded(states: int, actions: int, successors: int, *, gamma: float) -> MDP:
    """Mixes slowly: every action leads only to the neighbouring states on a ring."""
    generator, pairs = np.random.default_rng(0), states * actions
    origins = np.repeat(np.arange(states, dtype=np.int32), actions)
    indices = (origins[:, None] + np.arange(successors, dtype=np.int32) - successors // 2) % states
    data = generator.dirichlet(np.ones(successors), size=pairs)
    indptr = np.arange(0, data.size + 1, successors, dtype=np.int32)
    matrix = sparse.csr_array((data.ravel(), indices.ravel(), indptr), shape=(pairs, states))
    return MDP(matrix, generator.random((states, actions)), gamma=gamma)


def timed(work, *arguments, **options):
    began = time.process_time()
    return work(*arguments, **options), time.process_time() - began


def their_model(mdp: MDP) -> DiscreteDP:
    states, actions = np.divmod(np.arange(mdp.rewards.size), mdp.actions)
    return DiscreteDP(mdp.rewards.ravel(), sparse.csr_matrix(mdp.transitions), mdp.gamma, states, actions)


def their_values(model: DiscreteDP, epsilon: float) -> np.ndarray:
    """Within ε/2 of the optimal values. QuantEcon stops at its iteration cap in silence, so the cap is lifted."""
    result = model.solve("modified_policy_iteration", epsilon=epsilon, max_iter=MOST_ITERATIONS)
    if result.num_iter == MOST_ITERATIONS:
        raise RuntimeError("QuantEcon did not converge.")
    return result.v


def reference(mdp: MDP, policy: np.ndarray) -> tuple[np.ndarray, float]:
    """The policy's values by a linear solve, and a bound, from their Bellman residual, on how far from optimal."""
    values = chain_values(chain_of_actions(mdp, policy), mdp.gamma)
    return values, np.abs(look_ahead(mdp, values, mdp.gamma).max(axis=1) - values).max() / (1 - mdp.gamma)


def measure(name: str, mdp: MDP) -> str:
    building = timed(MDP, mdp.transitions, mdp.rewards, gamma=mdp.gamma)[1]
    model, their_building = timed(their_model, mdp)
    solution, seconds = timed(solve, mdp, tolerance=TOLERANCE)
    values, their_seconds = timed(their_values, model, TOLERANCE * np.abs(solution.values).max())
    truth, doubt = reference(mdp, solution.policy)
    errors = ", ".join(f"{np.abs(found - truth).max():.0e}" for found in (solution.values, values))
    return (
        f"| {name} | {mdp.states:,} | {seconds:.2f}, {their_seconds:.2f} | {their_seconds / seconds:.1f} | {errors} "
        f"(±{doubt:.0e}) | {building:.2f}, {their_building:.2f} | "
        f"{(their_seconds + their_building) / (seconds + building):.1f} |"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--states", type=int, nargs="+", default=[100_000, 1_000_000])
    sizes, families = parser.parse_args().states, {"fast": garnet, "slow": banded}
    for name, expected in REFERENCES.items():
        print(f"{name}: error {abs(solve(MDP.from_gymnasium(name, gamma=GAMMA)).value - expected):.1e}")
    for build in families.values():
        measure("to compile both tools' loops", build(1_000, ACTIONS, SUCCESSORS, gamma=GAMMA))
    print("\nPairs of figures are Surefoot's, then QuantEcon's.\n")
    print("| mixing | states | seconds to solve | ratio | largest errors | seconds to build | ratio with building |")
    print("| --- " * 7 + "|")
    for states in sizes:
        for name, build in families.items():
            print(measure(name, build(states, ACTIONS, SUCCESSORS, gamma=GAMMA)), flush=True)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    print(f"\npeak memory, with the input arrays and both tools' models: {peak / 1e9:.2f} GB")


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
