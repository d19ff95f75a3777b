"""CPU time to each env's threshold: Surefoot beside its peers. docs/speed.md gives the method.

    python benchmarks/speed.py --jobs 2 --chart docs/figures/speed.png

Each trial is added to the --results file as it ends, and trials that are there already are not run again. The tables
cover the whole file.
"""

import argparse
import json
import os
import pickle
import subprocess
import sys
import time
from concurrent.futures import ProcessPoolExecutor, as_completed
from dataclasses import asdict
from multiprocessing import get_context
from pathlib import Path

import speed_report
from speed_judge import EPISODES, judge, threshold
from speed_trial import Trial

CAPS = {
    ("gymnasium", "CartPole-v1"): {"surefoot": 30, "ppo": 30, "dqn": 30},
    ("gymnasium", "Acrobot-v1"): {"surefoot": 30, "ppo": 30, "dqn": 30},
    ("gymnasium", "MountainCar-v0"): {"surefoot": 60, "ppo": 60, "dqn": 60},
    ("gymnasium", "LunarLander-v3"): {"surefoot": 150, "ppo": 150, "dqn": 150},
    ("gymnasium", "Pendulum-v1"): {"surefoot": 40, "ppo": 40, "sac": 40},
    ("gymnasium", "LunarLanderContinuous-v3"): {"surefoot": 150, "ppo": 150, "sac": 150},
    ("process", "Pendulum-v1"): {"surefoot": 60, "rltools": 60},
    ("compiled", "CartPole-v1"): {"surefoot": 30, "rejax": 30},
    ("compiled", "Acrobot-v1"): {"surefoot": 30, "rejax": 30},
    ("compiled", "MountainCar-v0"): {"surefoot": 20, "rejax": 20},
    ("slow", "CartPole-v1"): {"surefoot": 120, "ppo": 120},
}
# A peer's trial on a lander takes minutes.
LANDER_PEER_SEEDS = 3
LIBRARIES = {"surefoot": "surefoot", "ppo": "sb3", "dqn": "sb3", "sac": "sb3", "rltools": "rltools", "rejax": "rejax"}
ONE_THREAD = {
    **dict.fromkeys(["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "NUMBA_NUM_THREADS", "NPROC"], "1"),
    "XLA_FLAGS": "--xla_cpu_multi_thread_eigen=false --xla_cpu_parallel_codegen_split_count=1",
    "JAX_PLATFORMS": "cpu",
    "JAX_CPU_ENABLE_ASYNC_DISPATCH": "false",
}


def play(trial: Trial, python: str) -> dict:
    """Run the trial in a process of its own, and judge here each policy that it sends."""
    script, looks, began = Path(__file__).with_name(f"speed_{LIBRARIES[trial.tool]}.py"), [], time.process_time()
    command, latest = [python, script, json.dumps(asdict(trial))], None
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        while True:
            try:
                kind, policy, figures = pickle.load(process.stdout)
            except EOFError:
                raise RuntimeError("it ended early; its own error is above") from None
            if kind == "end":
                break
            # A policy that cannot leave its process is judged there, and only the verdict is sent.
            mean, episodes = policy if isinstance(policy, tuple) else judge(trial.env, policy)
            latest = policy
            looks.append(figures | {"return": mean, "episodes": episodes, "met": mean >= threshold(trial.env)})
            pickle.dump(looks[-1]["met"], process.stdin)
            process.stdin.flush()
    is_judged = isinstance(latest, tuple) or (looks and looks[-1]["episodes"] == EPISODES)
    if is_judged and figures.get("verdict", "confirmed") == "confirmed":
        final = looks[-1]["return"]
    else:
        final = judge(trial.env, policy or latest, screened=False)[0]
    return asdict(trial) | figures | {"final": final, "judge_seconds": time.process_time() - began, "looks": looks}


def run(trial: Trial, python: str) -> dict:
    """A trial in which Surefoot had to compile its own kernels only fills their cache, and is played again."""
    for _ in range(3):
        if not (result := play(trial, python)).pop("cold", False):
            return result
    raise RuntimeError("Surefoot compiles its kernels in every run")


def chosen_trials(options: argparse.Namespace) -> list[Trial]:
    """Seed by seed, so that a slow spell of the machine hits all tools alike."""
    trials = []
    for count, seed in enumerate(range(options.first_seed, options.first_seed + options.seeds)):
        for (suite, env), caps in CAPS.items():
            for tool, cap in caps.items():
                names = {suite, env, tool}
                wanted = all(not given or names & set(given) for given in (options.suites, options.envs, options.tools))
                is_long = "Lander" in env and tool != "surefoot"
                most = options.slow_seeds if suite == "slow" else LANDER_PEER_SEEDS if is_long else options.seeds
                if wanted and count < most:
                    cap = [cap, *(seconds for which, seconds in options.cap if which <= names)][-1]
                    stretch = 0.0 if suite == "slow" else options.stretch
                    trials.append(Trial(suite, env, tool, seed, cap, stretch, options.gap))
    return trials


def cap_option(text: str) -> tuple[set[str], float]:
    names, _, seconds = text.rpartition("=")
    which = set(names.split(",")) - {""}
    if not any(which <= {*place, tool} for place, caps in CAPS.items() for tool in caps):
        raise argparse.ArgumentTypeError(f"no trial matches {names!r}")
    return which, float(seconds)


def parse(arguments: list[str] | None = None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    add = parser.add_argument
    add("--suites", nargs="+", choices=sorted({suite for suite, _ in CAPS}))
    add("--envs", nargs="+", choices=sorted({env for _, env in CAPS}))
    add("--tools", nargs="+", choices=list(LIBRARIES))
    add("--seeds", type=int, default=5, help="how many; 0 only prints the tables")
    add("--first-seed", type=int, default=100, help="those below 100 are for tuning")
    add("--slow-seeds", type=int, default=1, help="at most so many on the slowed simulator")
    add("--cap", nargs="+", type=cap_option, default=[], help="seconds: 10, or dqn=60, or ppo,LunarLander-v3=600")
    add("--stretch", type=float, default=3.0, help="the least seconds to go on after the threshold is met")
    add("--gap", type=float, default=0.03, help="the share by which a peer's time grows between two looks")
    add("--jobs", type=int, default=1, help="trials at a time")
    add("--results", type=Path, default=Path("runs/speed.jsonl"), help="one JSON object a trial")
    add("--again", action="store_true", help="run the chosen trials even if the file has them; the newest counts")
    add("--chart", type=Path, help="where to draw return against time")
    add("--sb3-python", default=sys.executable, help="an interpreter with stable-baselines3")
    add("--rejax-python", default=sys.executable, help="an interpreter with rejax")
    return parser.parse_args(arguments)


def identity(result: dict) -> tuple:
    return result["suite"], result["env"], result["tool"], result["seed"]


def read_results(path: Path) -> dict[tuple, dict]:
    results = map(json.loads, path.read_text().splitlines() if path.exists() else [])
    return {identity(result): result for result in results}


def is_settled(trial: Trial, result: dict | None) -> bool:
    """A stored trial stands, unless it missed the threshold under a lower cap than the one now asked for."""
    return result is not None and (speed_report.first_met(result) is not None or result["cap"] >= trial.cap)


def main() -> int:
    options, failures = parse(), 0
    pythons = {
        "surefoot": sys.executable,
        "rltools": sys.executable,
        "sb3": options.sb3_python,
        "rejax": options.rejax_python,
    }
    stored = {} if options.again else read_results(options.results)
    trials = [trial for trial in chosen_trials(options) if not is_settled(trial, stored.get(identity(asdict(trial))))]
    os.environ.update(ONE_THREAD)
    options.results.parent.mkdir(parents=True, exist_ok=True)
    with ProcessPoolExecutor(options.jobs, get_context("spawn")) as pool, options.results.open("a") as file:
        pending = {pool.submit(run, trial, pythons[LIBRARIES[trial.tool]]): trial for trial in trials}
        try:
            for done in as_completed(pending):
                if error := done.exception():
                    failures += 1
                else:
                    print(json.dumps(done.result()), file=file, flush=True)
                news = f"FAILED: {error!r}" if error else speed_report.in_words(done.result())
                print(*identity(asdict(pending[done])), news, file=sys.stderr)
        finally:
            pool.shutdown(cancel_futures=True)
    if results := list(read_results(options.results).values()):
        print(speed_report.tables(results))
        if options.chart:
            speed_report.draw(results, options.chart)
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
