"""The bounds of Kakade and Langford (ICML 2002), as functions of numbers.

Values and advantages here are the paper's: discounted sums times 1−γ, of rewards in [0, R]. `reward_range` is R.
The bounds that do not take it hold just as well in plain discounted sums.
"""

import math

from surefoot.errors import SurefootError

# Theorem 4.4 needs 𝔸 to ±ε/3. Longer rollouts are cheap and more samples are not, so truncation gets a tenth of that.
_TRUNCATION_SHARE = 1 / 30
_SAMPLING_SHARE = 1 / 3 - _TRUNCATION_SHARE


def progress_bound(alpha: float, advantage: float, largest_advantage: float, gamma: float) -> float:
    """Theorem 4.1: the least gain in η_μ from a step α. `largest_advantage` is max |Ā(s)|."""
    penalty = 2 * alpha * gamma * largest_advantage
    return alpha / _complement(gamma) * (advantage - penalty / (1 - gamma * (1 - alpha)))


def conservative_step(advantage: float, reward_range: float, gamma: float) -> float:
    """Corollary 4.2: α = (1−γ)𝔸/(4R), or 0 without an advantage."""
    return _complement(gamma) * max(advantage, 0.0) / (4 * _positive(reward_range, "reward_range"))


def conservative_gain(advantage: float, reward_range: float) -> float:
    """Corollary 4.2: the conservative step gains at least 𝔸²/(8R)."""
    return max(advantage, 0.0) ** 2 / (8 * _positive(reward_range, "reward_range"))


def theorem_step(estimate: float, epsilon: float, reward_range: float, gamma: float) -> float:
    """Theorem 4.4: α from an estimate of 𝔸 that is good to ±ε/3. Zero means halt."""
    if estimate < 2 * _positive(epsilon, "epsilon") / 3:
        return 0.0
    return conservative_step(estimate - epsilon / 3, reward_range, gamma)


def halting_bound(epsilon: float, reward_range: float) -> int:
    """Theorem 4.4: at most 72R²/ε² updates."""
    return math.ceil(72 * (_positive(reward_range, "reward_range") / _positive(epsilon, "epsilon")) ** 2)


def advantage_at_halt(epsilon: float) -> float:
    """Theorem 4.4: with an ε-good chooser, OPT is below 2ε at the halt."""
    return 2 * epsilon


def optimality_bound(best_advantage: float, mismatch: float, gamma: float) -> float:
    """Theorem 6.2: the most that η_D can be short of optimal, from OPT and max d_{π*,D}/d_{π,μ}."""
    # With states that μ never leads to, even OPT = 0 says nothing.
    return math.inf if math.isinf(mismatch) else best_advantage * mismatch / _complement(gamma)


def restart_optimality_bound(best_advantage: float, restart_mismatch: float, gamma: float) -> float:
    """Corollary 4.5: the same, looser, from OPT and max d_{π*,D}/μ, which does not depend on π."""
    return optimality_bound(best_advantage, restart_mismatch, gamma) / _complement(gamma)


def performance_difference(advantage_on_new_states: float, gamma: float) -> float:
    """Lemma 6.1: η_μ(π̃) − η_μ(π), from the mean of A_π(s, a) over s∼d_{π̃,μ} and a∼π̃."""
    return advantage_on_new_states / _complement(gamma)


def greedy_value_loss(error: float, gamma: float) -> float:
    """The most that any state loses when π gives way to the greedy policy of a V̂ within `error` of V_π."""
    return 2 * gamma * error / _complement(gamma)


def greedy_action_value_loss(error: float, gamma: float) -> float:
    """The most that any state loses when π gives way to the greedy policy of a Q̂ within `error` of Q_π."""
    return 2 * error / _complement(gamma)


def safe_progress_bound(alpha: float, advantage: float, advantage_span: float, distance: float, gamma: float) -> float:
    """Safe policy iteration (Metelli et al., JMLR 2021): the least gain in η_μ from a step α.

    `advantage_span` is max Ā − min Ā; `distance` is the mean over d_{π,μ} of the total variation between π′ and π.
    """
    scaled = alpha / _complement(gamma)
    return scaled * advantage - scaled**2 * gamma * advantage_span * distance


def safe_step(advantage: float, advantage_span: float, distance: float, gamma: float) -> float:
    """The α in [0, 1] that maximises `safe_progress_bound`."""
    slope = _complement(gamma) * advantage
    curvature = 2 * gamma * advantage_span * distance
    if slope <= 0:
        return 0.0
    return 1.0 if slope >= curvature else slope / curvature


def hoeffding_samples(width: float, accuracy: float, delta: float) -> int:
    """How many samples from a range of `width` put their mean within ±`accuracy`, but for probability δ."""
    if not 0 < delta < 1:
        raise SurefootError(f"delta must lie strictly between 0 and 1, not {delta}.")
    return math.ceil((width / _positive(accuracy, "accuracy")) ** 2 * math.log(2 / delta) / 2)


def theorem_samples(epsilon: float, delta: float, reward_range: float, actions: int) -> int:
    """Samples for each estimate of 𝔸, so that all of a run's are good to ±ε/3 but for probability δ.

    A sample is `actions` · Q̂(s, a) · (π′(a|s) − π(a|s)) for a uniform action, so it lies within ±`actions` · R.
    Pass `actions=1` for an estimator within ±R. The bias of stopping at `truncation_horizon` is allowed for.
    """
    estimates = halting_bound(epsilon, reward_range) + 1
    _positive(1 - delta, "1 − delta")
    return hoeffding_samples(2 * actions * reward_range, _SAMPLING_SHARE * epsilon, delta / estimates)


def truncation_bias(horizon: int, reward_range: float, gamma: float) -> float:
    """The most that 𝔸 shifts when the walk to s∼d (2Rγᵀ) and the rollout for Q (Rγᵀ) each stop at `horizon`."""
    return 3 * reward_range * gamma**horizon


def truncation_horizon(epsilon: float, reward_range: float, gamma: float) -> int:
    """The fewest steps that keep `truncation_bias` within ε/30."""
    allowed = _TRUNCATION_SHARE * _positive(epsilon, "epsilon") / (3 * _positive(reward_range, "reward_range"))
    if _complement(gamma) == 1:
        return 1
    return max(1, math.ceil(math.log(allowed) / math.log(gamma)))


def _complement(gamma: float) -> float:
    if not 0 <= gamma < 1:
        raise SurefootError(f"The paper's bounds need a discount with 0 ≤ gamma < 1, not {gamma}.")
    return 1 - gamma


def _positive(value: float, name: str) -> float:
    if not 0 < value < math.inf:
        raise SurefootError(f"{name} must be a positive number, not {value}.")
    return value
