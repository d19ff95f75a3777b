"""Measures `solve`: errors against reference values, then time and peak memory on large tables.

python benchmarks/solve.py [--states 1000000]
"""

import argparse
import resource
import sys
import time

import numpy as np
from scipy import sparse

from surefoot.tabular.examples import garnet
from surefoot.tabular.mdp import MDP
from surefoot.tabular.policy_iteration import look_ahead
from surefoot.tabular.solve import solve

GAMMA = 0.99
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


def measure(name: str, mdp: MDP) -> None:
    began = time.perf_counter()
    values = solve(mdp).values
    seconds = time.perf_counter() - began
    error = np.abs(look_ahead(mdp, values, mdp.gamma).max(axis=1) - values).max() / (1 - mdp.gamma)
    print(f"{name}: {mdp}: {seconds:.2f} s, error at most {error:.1e}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--states", type=int, default=1_000_000)
    states = parser.parse_args().states
    for name, expected in REFERENCES.items():
        print(f"{name}: error {abs(solve(MDP.from_gymnasium(name, gamma=GAMMA)).value - expected):.1e}")
    solve(banded(500, 2, 3, gamma=GAMMA))  # compiles the kernels
    measure("fast mixing", garnet(states, 10, 10, gamma=GAMMA))
    measure("slow mixing", banded(states, 10, 10, gamma=GAMMA))
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    print(f"peak memory, with the input arrays: {peak / 1e9:.2f} GB")


if __name__ == "__main__":
    main()
