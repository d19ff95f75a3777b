"""Every threshold that steers a run: its effort, when it tests a step, and when it halts.

None of them bears on whether a certificate is true. They decide only what is tried, and for how long.
"""

from dataclasses import dataclass

from surefoot.rollouts.runner import Seen


@dataclass(frozen=True)
class Schedule:
    # Halting. A round without a gain is a stall, and each stall doubles the next round's data.
    patience: int = 5  # the stalls that end a run
    forgiven_stalls: int = 2  # by a gain, so that the last rounds always double their data
    resumed_stalls: int = 2  # the most that a run keeps when it is given more budget
    noisy_doubts: int = 2  # doubtful stalls in a row, after which a spent budget means `too_noisy`
    epsilon_share: float = 0.0005  # the default ε, as a share of the span of the returns seen
    room_multiple: float = 8.0  # see `default_epsilon`
    least_span_share: float = 0.05  # that counts for ε, however far a run has come

    # Shares of the budget for learning.
    round_share: float = 0.3  # of what is left, for one round's chooser
    least_round_share: float = 0.02  # of the whole
    spent_share: float = 0.1  # with less left, finding nothing says nothing
    last_call_share: float = 0.35  # with less left, no candidate waits for a better one
    stretching_share: float = 0.15  # with less left of a default budget, a test may take as much again as the whole

    # The pilot, which searches α.
    most_halvings: int = 10
    ruinous_halvings: int = 4  # more of them, where the full step clearly loses and pilots are cheap
    pilot_share: float = 0.25  # of what is left of the budget
    most_sharpenings: int = 6  # times that the pilot's pairs may double
    clear_errors: float = 3.0  # standard errors by which a gain or a loss is beyond doubt
    test_errors: float = 2.0  # standard errors by which a gain is worth a test
    late_test_errors: float = 1.25  # the same, for a full step near the end

    # When to test.
    early_episodes: int = 1_000  # it is early until learning has played this many since the last test,
    early_work: int = 10  # or this many times the pace's `work_steps`
    lead_share: float = 0.03  # a candidate waits while each round adds this share to its gain
    room_patience: float = 2.5  # replay then learns on, by this multiple of the share of its gain still in sight
    judging_multiple: float = 4.0  # this many steps that only play cost as much as one that trains a network
    replay_waiting: float = 2.0  # times as long as others, for a learner that reuses its steps
    best_yet_share: float = 0.001  # of the span: a return this near the best seen is as good
    test_slack: float = 4.0  # a test may run this many times the pairs that it should need
    least_test_pairs: int = 64
    audit_slack: float = 1.8  # an audit needs about this many times the pairs of a test of the same gain
    few_pairs: int = 24  # a gain that needs no more is over a third of the cap

    # The check that the target is reached.
    target_work: int = 8  # times the pace's `work_steps`
    target_errors: float = 2.0
    least_target_episodes: int = 64
    most_target_episodes: int = 2**14

    def default_epsilon(self, seen: Seen, improved_return: float | None) -> float:
        """After a poor start, most of the span lies far behind and says nothing of what is still worth gaining.

        So it counts only up to the size of the improved policy's return, or a multiple of the room above that.
        """
        span = seen.span
        if improved_return is not None and seen.greatest_return is not None:
            room = seen.greatest_return - improved_return
            span = min(span, max(abs(improved_return), self.room_multiple * room, self.least_span_share * span))
        return self.epsilon_share * span
