"""How one δ is shared over a whole run: half for the steps, half for the audits."""


def step_stake(delta: float, failed_tests: int) -> float:
    """The risk of a step's test after `failed_tests` failed or interrupted ones. These sum to δ/2.

    An accepted test costs nothing: the first false hypothesis tested at each count either fails, which raises the
    count, or is the run's error.
    """
    return 2 * delta / ((failed_tests + 4) * (failed_tests + 5))


def audit_stake(delta: float, audit: int) -> float:
    """The risk of a run's `audit`-th audit, counted from 1, over both sides. These sum to δ/2."""
    return 2 * delta * 0.2**audit


def scenario_stake(delta: float, audits: int) -> float:
    """On a finite history no step is tested and nothing can be audited twice, so the planned audits share all of δ."""
    return delta / audits
