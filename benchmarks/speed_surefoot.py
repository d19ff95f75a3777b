"""One trial of Surefoot with its defaults, for `speed.py`. It is told neither the threshold nor the cap."""

import gc
import time
from contextlib import contextmanager

from numba.core.dispatcher import Dispatcher
from numba.core.registry import cpu_target
from speed_trial import Clock, connect, gymnasium_problem

from surefoot import improve
from surefoot.errors import OutOfBudget
from surefoot.runs.history import History


class Watcher:
    """The run's callback. When the trial's time is over it ends the learning as a spent budget would."""

    def __init__(self, clock: Clock) -> None:
        self.clock, self.steps = clock, ()
        self.mark = None  # (seconds, steps) of the look that met the threshold; until then, of the latest record
        self.end, self.audit_began, self.audit = None, None, None

    def __call__(self, record) -> None:
        clock = self.clock
        if record.kind == "staked" and record.purpose == "audit":
            self.audit_began = clock.seconds
        elif record.kind == "finished" and self.audit_began is not None:
            self.audit = clock.seconds - self.audit_began
        if self.end is not None:
            return
        if not clock.met:
            self.mark = (clock.seconds, record.simulator_steps)
        if record.kind == "accepted":
            clock.look(lambda: self.steps[-1].policy, record.simulator_steps)
        if record.kind == "stopped" or (clock.over and record.kind != "started"):
            self.end = {"seconds": clock.seconds, "steps": record.simulator_steps}
            if clock.trial.suite == "slow":
                raise KeyboardInterrupt  # no audit: it would take minutes
            if record.kind != "stopped":
                raise OutOfBudget

    @contextmanager
    def following_steps(self):
        """A record carries no policy, and the judge needs `result.steps` before there is a result."""
        original = History.after

        def after(history, *news):
            history = original(history, *news)
            self.steps = history.steps
            return history

        History.after = after
        try:
            yield
        finally:
            History.after = original


def seconds_again(problem, seed: int, steps: int) -> float:
    """The same run up to the same step, now that everything is imported and compiled."""
    began, seconds = time.process_time(), []

    def stop(record) -> None:
        if record.simulator_steps >= steps:
            seconds.append((time.process_time() - began, record.simulator_steps))
            raise KeyboardInterrupt

    improve(problem, seed=seed, workers=1, callback=stop)
    if seconds[0][1] != steps:
        raise RuntimeError("The same seed gave another run.")
    return seconds[0][0]


def compiled_a_kernel() -> bool:
    """Whether one of the kernels that Numba keeps on disk was not there."""
    kernels = [thing for thing in gc.get_objects() if issubclass(type(thing), Dispatcher)]
    return any(kernel.stats.cache_path and kernel.stats.cache_misses for kernel in kernels)


def main() -> None:
    clock = connect()
    trial, watcher = clock.trial, Watcher(clock)
    if trial.suite == "compiled":
        from compiled_control import SIMULATORS

        problem = SIMULATORS[trial.env]()
    else:
        problem = gymnasium_problem(trial)
    if trial.suite in ("gymnasium", "slow"):
        cpu_target.target_context.refresh()  # Numba imports most of itself on first use
        clock.restart()
    with watcher.following_steps():
        result = improve(problem, seed=trial.seed, workers=1, callback=watcher)
    if watcher.end is None:
        raise KeyboardInterrupt
    if trial.suite in ("compiled", "process"):
        clock.startup = watcher.mark[0] - seconds_again(problem, trial.seed, watcher.mark[1])
    figures = {"audit": watcher.audit, "verdict": result.certificate.verdict, "cold": compiled_a_kernel()}
    clock.finish(result.policy, ["surefoot", "numba", "gymnasium"], **watcher.end, **figures)


if __name__ == "__main__":
    main()
