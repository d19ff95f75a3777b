"""The tables and the chart of `speed.py`, from its stored trials."""

import math
from dataclasses import dataclass
from pathlib import Path
from statistics import geometric_mean, median

from speed_judge import threshold
from speed_trial import SLOW_STEP, Trial

TOOLS = {
    "surefoot": "Surefoot",
    "ppo": "SB3 PPO",
    "dqn": "SB3 DQN",
    "sac": "SB3 SAC",
    "rltools": "RLtools SAC",
    "rejax": "rejax PPO",
}
ENVS = ("CartPole-v1", "Acrobot-v1", "MountainCar-v0", "LunarLander-v3", "Pendulum-v1", "LunarLanderContinuous-v3")
TITLES = {
    "gymnasium": "Gymnasium's envs, from after the imports",
    "process": "Pendulum, from the start of the process",
    "compiled": "Compiled simulators, from the start of the process",
    "slow": "CartPole at 1 ms a step, from after the imports",
}


@dataclass(frozen=True)
class Figure:
    """A number, and whether the truth may be higher or lower because some trial was capped."""

    value: float
    higher: bool = False
    lower: bool = False

    def __truediv__(self, other: "Figure") -> "Figure":
        return Figure(self.value / other.value, self.higher or other.lower, self.lower or other.higher)

    def __str__(self) -> str:
        if self.higher and self.lower:
            return "unknown"
        digits = f"{self.value:,.0f}" if self.value >= 100 else f"{self.value:#.{3 if self.value >= 10 else 2}g}"
        return "≥ " * self.higher + "≤ " * self.lower + digits.rstrip(".")


def first_met(result: dict) -> dict | None:
    return next((look for look in result["looks"] if look["met"]), None)


def seconds_of(result: dict, warm: bool = False) -> Figure:
    """A trial that never met the threshold counts as at least its cap, even if it gave up sooner."""
    look = first_met(result)
    seconds = look["seconds"] if look else max(result["cap"], result["seconds"])
    return Figure(seconds - warm * result["startup"], higher=look is None)


def steps_of(result: dict) -> Figure:
    look = first_met(result)
    return Figure((look or result)["steps"] / 1e3, higher=look is None)


def seconds_if_slow(result: dict) -> Figure:
    """For a trial on the plain env. Neither tool's course depends on a clock, so slowing it only adds time."""
    look = first_met(result)
    return Figure((look or result)["seconds"] + SLOW_STEP * (look or result)["steps"], higher=look is None)


def fell_back(result: dict) -> bool:
    """Whether a policy handed over within the stretch after the first success was below the threshold."""
    met = first_met(result)["seconds"]
    end = Trial(*(result[name] for name in Trial.__dataclass_fields__)).stop_after(met)
    return any(not look["met"] for look in result["looks"] if met < look["seconds"] <= end)


def middle(figures: list[Figure]) -> Figure:
    value = median(figure.value for figure in figures)
    return Figure(value, higher=median(math.inf if figure.higher else figure.value for figure in figures) > value)


def with_range(figures: list[Figure]) -> str:
    least = min(figures, key=lambda figure: figure.value)
    most = Figure(max(figure.value for figure in figures), any(figure.higher for figure in figures))
    plain = len(figures) == 1 or all(figure.higher for figure in figures)
    return str(middle(figures)) + ("" if plain else f" ({least} to {most})")


def overall(ratios: list[Figure]) -> Figure:
    value = geometric_mean(ratio.value for ratio in ratios)
    return Figure(value, any(ratio.higher for ratio in ratios), any(ratio.lower for ratio in ratios))


def ratio(theirs: list[dict], ours: list[dict], warm: bool = False) -> Figure:
    return middle([seconds_of(run, warm) for run in theirs]) / middle([seconds_of(run, warm) for run in ours])


def in_words(result: dict) -> str:
    return f"{seconds_of(result)} s, {steps_of(result)} thousand steps, final return {result['final']:.1f}"


def grouped(results: list[dict], suite: str) -> dict[tuple[str, str], list[dict]]:
    groups = {(env, tool): [] for env in ENVS for tool in TOOLS}
    for result in results:
        if result["suite"] == suite:
            groups[result["env"], result["tool"]].append(result)
    return {place: runs for place, runs in groups.items() if runs}


def row(runs: list[dict], ours: list[dict] | None) -> dict[str, str]:
    suite, env, tool = (runs[0][name] for name in ("suite", "env", "tool"))
    met, finals = [run for run in runs if first_met(run)], [run["final"] for run in runs]
    cells = {"env": env, "tool": TOOLS[tool], "met": f"{len(met)} of {len(runs)}"}
    for warm, prefix in _clocks(suite):
        cells[f"{prefix}seconds"] = with_range([seconds_of(run, warm) for run in runs])
        cells[f"{prefix}ratio"] = str(ratio(runs, ours, warm)) if ours and tool != "surefoot" else ""
    cells["thousand steps"] = with_range([steps_of(run) for run in runs])
    if suite != "slow":
        cells["final return"] = f"{median(finals):.0f} ({min(finals):.0f} to {max(finals):.0f})".replace("-", "−")
        audits = [Figure(run["audit"]) for run in runs if run.get("audit") is not None]
        cells["fell back"] = f"{sum(map(fell_back, met))} of {len(met)}" if met else ""
        cells["audit, seconds"] = with_range(audits) if audits else ""
    return cells


def table(results: list[dict], suite: str) -> str:
    groups = grouped(results, suite)
    rows = [row(runs, groups.get((env, "surefoot"))) for (env, _), runs in groups.items()]
    return _markdown(TITLES[suite], rows)


def fastest(figures: list[Figure]) -> Figure:
    return min(figures, key=lambda figure: figure.value)


def summary(results: list[dict]) -> str:
    """Each env's ratios on Gymnasium's own envs, and what they would be with a slower step."""
    groups = grouped(results, "gymnasium")
    ratios = {}
    for env in ENVS:
        plain, slow = (
            {tool: middle([clock(run) for run in runs]) for (own, tool), runs in groups.items() if own == env}
            for clock in (seconds_of, seconds_if_slow)
        )
        if {"surefoot", "ppo"} <= plain.keys():
            ours, ours_slow = plain.pop("surefoot"), slow.pop("surefoot")
            ratios[env] = {
                "the fastest peer": fastest(list(plain.values())) / ours,
                "at 1 ms a step: PPO": slow["ppo"] / ours_slow,
                "at 1 ms a step: the fastest peer": fastest(list(slow.values())) / ours_slow,
            }
    rows = [{"env": env} | {name: str(figure) for name, figure in cells.items()} for env, cells in ratios.items()]
    if not rows:
        return ""
    means = {name: f"**{overall([cells[name] for cells in ratios.values()])}**" for name in list(rows[0])[1:]}
    return _markdown("Ratios beside Stable-Baselines3", [*rows, {"env": "**geometric mean**"} | means])


def _markdown(title: str, rows: list[dict[str, str]]) -> str:
    lines = [rows[0], ["---"] * len(rows[0]), *(cells.values() for cells in rows)]
    return f"### {title}\n\n" + "\n".join(f"| {' | '.join(line)} |" for line in lines)


def tables(results: list[dict]) -> str:
    versions = sorted({f"{name} {version}" for result in results for name, version in result["versions"].items()})
    minutes = sum(result["process_seconds"] + result["judge_seconds"] for result in results) / 60
    footer = f"{len(results)} trials, {minutes:.0f} CPU minutes with judging. Versions: {', '.join(versions)}."
    return "\n\n".join(
        [summary(results), *(table(results, suite) for suite in TITLES if grouped(results, suite)), footer]
    )


def draw(results: list[dict], path: Path) -> None:
    """Every trial on Gymnasium's envs, or on whichever suite there is."""
    from surefoot.experiments import drawing

    groups = next(groups for suite in TITLES if (groups := grouped(results, suite)))
    envs = list(dict.fromkeys(env for env, _ in groups))
    colours = dict.fromkeys(TOOLS, drawing.RED) | {
        "surefoot": drawing.BLUE,
        "dqn": drawing.GREEN,
        "sac": drawing.ORANGE,
    }
    figure, panels = drawing.panels(*((env, "CPU seconds", "" if env != envs[0] else "mean return") for env in envs))
    figure.set_size_inches(max(6, 2.7 * len(envs)), 3.4)
    for (env, tool), runs in groups.items():
        curves = [drawing.Curve(*_course(run)) for run in runs]
        drawing.draw_runs(panels[envs.index(env)], curves, TOOLS[tool], colours[tool])
    for env, axes in zip(envs, panels, strict=True):
        drawing.draw_level(axes, threshold(env), "threshold")
        axes.set(xscale="log", ylim=(max(axes.get_ylim()[0], -1_500 if env == "Pendulum-v1" else -520), None))
        axes.xaxis.set_major_formatter("{x:g}")
        axes.tick_params(axis="x", which="minor", labelbottom=False)
    drawing.legend_below(figure)
    figure.savefig(path)


def _course(run: dict) -> tuple[list[float], list[float]]:
    looks = [*run["looks"], {"seconds": run["seconds"], "return": run["final"]}]
    return [look["seconds"] for look in looks], [look["return"] for look in looks]


def _clocks(suite: str) -> list[tuple[bool, str]]:
    return [(False, ""), (True, "warm ")] if suite in ("compiled", "process") else [(False, "")]
