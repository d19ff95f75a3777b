"""Trained policies and their distilled forms as ONNX models: does onnxruntime give the same probabilities?

python benchmarks/export.py [--observations 10000] [--share 1] [PROBLEM ...]
"""

import argparse
import tempfile
import time
from itertools import product
from pathlib import Path

import numpy as np
import onnxruntime

import surefoot
from surefoot.api.distill import distill
from surefoot.api.export import export
from surefoot.api.options import Settings
from surefoot.api.session import session
from surefoot.exports.lookup import named_leaves
from surefoot.exports.without_code import LeaningError
from surefoot.policies.components import View
from surefoot.rollouts.budget import Budget
from surefoot.seeding import Stream
from surefoot.simulators.episodes import join

# Each problem's budget in steps, for its run and again for distilling.
PROBLEMS = {"CartPole-v1": 1.5e5, "Taxi-v4": 1.5e5, "Blackjack-v1": 5e4, "LostSales": 1.5e7}
# A certified run often ends on one whole step, so half steps are tried too: they always leave a mixture.
STEPS = ("certified", 0.5)


def session_for(path: Path) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(str(path), options, providers=["CPUExecutionProvider"])


def feed(policy: surefoot.Policy, view: View) -> dict[str, np.ndarray]:
    """The inputs of the policy's model for these states."""
    interface = policy.interface
    inputs, start = {}, 0
    for name, leaf in named_leaves("observation", interface.observations):
        inputs[name] = view.codes[:, start : start + leaf.size].astype(leaf.dtype).reshape(-1, *leaf.shape)
        start += leaf.size
    if interface.masked:
        inputs["mask"] = view.masks
    if interface.timed:
        inputs["time_left"] = view.codes[:, -1].astype(np.int64)
    if not policy.is_deterministic:
        inputs["draw"] = np.random.default_rng(0).random(len(view), np.float32)
    return inputs


def visited(problem: str, policy: surefoot.Policy, count: int) -> View:
    with session(problem, Settings(workers=1), Budget()) as runner:
        stream, traces = Stream("export"), []
        while sum(len(trace.actions) for trace in traces) < count:
            traces.append(runner.play(policy, stream.keys(8), record=True).recorded)
    return join(traces).view.rows(np.arange(count))


def agreement(problem: str, policy: surefoot.Policy, path: Path, count: int) -> str:
    try:
        export(policy, path, overwrite=True)
    except LeaningError as error:
        return error.cause
    view = visited(problem, policy, count)
    [found] = session_for(path).run(["probabilities"], feed(policy, view))
    gaps = np.abs(found - policy.distribution(view)).max(axis=1)
    return f"largest difference {gaps.max():.1e}, {(gaps > 1e-5).sum()} of {count:,} rows past 1e-5"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("problems", nargs="*", default=list(PROBLEMS))
    parser.add_argument("--observations", type=int, default=10_000)
    parser.add_argument("--share", type=float, default=1.0, help="of each problem's budget")
    arguments = parser.parse_args()
    for problem, step in product(arguments.problems, STEPS):
        with tempfile.TemporaryDirectory() as folder:
            path, steps = Path(folder, "policy.onnx"), arguments.share * PROBLEMS.get(problem, 3e5)
            result = surefoot.improve(problem, step=step, max_steps=steps, workers=1, out=Path(folder, "run"))
            print(f"{problem}, step {step}: {result.policy}, {result.certificate.verdict}")
            print(f"  ONNX: {agreement(problem, result.policy, path, arguments.observations)}")
            began = time.process_time()
            distilled = distill(result, max_steps=steps, workers=1)
            print(f"  in {time.process_time() - began:.1f} s of CPU:", *str(distilled).splitlines()[:2])
            if distilled.policy is not None:
                print(f"  ONNX: {agreement(problem, distilled.policy, path, arguments.observations)}", flush=True)


if __name__ == "__main__":
    main()
