"""The arguments and options that several verbs share."""

from typing import Annotated

from typer import Argument, Option

PROBLEMS = "A Gymnasium id, a bundled problem, a table's file, logs:FILE, module:object or file.py:object."
POLICIES = "'uniform', 'heuristic', a stored run's folder, module:object or file.py:object."

Problem = Annotated[str, Argument(help=PROBLEMS, show_default=False)]
Baseline = Annotated[str | None, Option(help=f"What runs today: {POLICIES} Default: the problem's own, else uniform.")]
EnvKwargs = Annotated[str | None, Option(help="Arguments for making the problem, as a JSON object.")]
Column = Annotated[
    list[str] | None,
    Option(
        metavar="ROLE=HEADER",
        help="A table's or a log's own header for a column, such as reward=profit. May be repeated.",
    ),
]
ObjectiveKind = Annotated[str | None, Option(help="total, discounted or average. Default: the problem's own.")]
Gamma = Annotated[float | None, Option(help="The discount. Below 1 it makes the objective discounted.")]
Horizon = Annotated[int | None, Option(help="The steps of an episode that count.")]
Warmup = Annotated[int | None, Option(help="Steps before an average starts to count.")]
Delta = Annotated[float, Option(help="The chance that what is certified is false.")]
ReturnRange = Annotated[
    tuple[float, float] | None,
    Option(metavar="LOW HIGH", help="Bounds that no return can leave, in the objective's units."),
]
Target = Annotated[float | None, Option(help="Stop at this return, or this cost.")]
MaxSteps = Annotated[float | None, Option(help="A budget in simulator steps.")]
MaxSeconds = Annotated[float | None, Option(help="A budget in seconds.")]
Seed = Annotated[int, Option(help="Without --max-seconds, one seed gives one result.")]
Workers = Annotated[
    int | None, Option(help="Threads for a compiled simulator (default: all cores), else processes (default: one).")
]
Cluster = Annotated[str | None, Option(metavar="ADDRESS", help="Play episodes on the Dask scheduler at this address.")]
Regressor = Annotated[str | None, Option(help="A scikit-learn-style regressor or its class, as module:object.")]
StateFunction = Annotated[str | None, Option(help="Your own way to save or restore a state, as module:object.")]
Episodes = Annotated[int, Option(help="How many to play, if the budget allows.")]
Measure = Annotated[
    list[str] | None,
    Option(
        metavar="NAME",
        help="Also show this number that steps report, uncertified: each episode's mean of it, or with NAME:sum or "
        "NAME:last its sum or last value. May be repeated.",
    ),
]
Constraint = Annotated[
    list[str] | None,
    Option(metavar="TEXT", help="A limit to certify, such as 'sold:sum / demand:sum >= 0.95'. May be repeated."),
]
Scenarios = Annotated[
    str | None, Option(help="A finite history, oldest first, as file.py:object: a list, or a function that gives one.")
]
Json = Annotated[bool, Option("--json", help="Print one JSON object.")]
Quiet = Annotated[bool, Option("--quiet", help="Show no progress.")]
