"""One log in the layouts, orders and vocabularies that people use."""

import numpy as np
import pandas as pd
import pytest
from gymnasium import spaces

import surefoot
from surefoot import Choices, SurefootError, Transitions


def machine_log(seed=0):
    """A machine ages until it is sold, or until its episode is cut off after five steps."""
    generator = np.random.default_rng(seed)
    rows = []
    for episode in range(40):
        for age in range(5):
            sold = generator.random() < 0.2
            rows.append((episode, age, int(sold), 5.0 if sold else 1.0, age + 1, sold))
            if sold:
                break
    return pd.DataFrame(rows, columns=["episode", "state", "action", "reward", "next_state", "done"])


LOG = machine_log()
DAYS = pd.date_range("2024-01-01", periods=len(LOG))


def contents(steps):
    """The steps in no order."""
    return sorted(np.column_stack(list(steps.arrays().values())).tolist())


def expected(log=LOG):
    following = np.where(log.done, log.state, log.next_state)
    return sorted(np.column_stack([log.state, log.action, log.reward, following, log.done, log.state == 0]).tolist())


@pytest.fixture(params=["frame", "csv"])
def read(request, tmp_path):
    def read_frame(frame, **options):
        if request.param == "frame":
            return Transitions.from_csv(frame, **options)
        frame.to_csv(tmp_path / "log.csv")
        return Transitions.from_csv(tmp_path / "log.csv", **options)

    return read_frame


@pytest.mark.parametrize(
    "header",
    [
        "ep,s,a,r,sp,is_done",
        "episode_id,observations,actions,rewards,next_observations,terminals",
        "Trajectory,From,Action,Reward (€),To,Terminations",
        "episode,s_t,a_t,r_t,s_t+1,dones",
        "episode,age_before,action,reward,age_after,game_over",
        "episode,prev_state,action,reward,state,finished",
        "episode,obs,act,rew,new_obs,episode_done",
    ],
)
def test_usual_headers(read, header):
    steps = read(LOG.set_axis(header.split(","), axis=1))
    assert (contents(steps), steps.unused_columns) == (expected(), ())


def test_any_headers_can_be_named_and_the_rest_are_listed():
    frame = LOG.set_axis(["lot", "âge", "choix", "marge", "après", "fini"], axis=1).assign(clerk="Ann")
    columns = {"state": "âge", "action": "choix", "reward": "marge", "next_state": "après", "done": "fini"}
    assert contents(Transitions.from_csv(frame, columns=columns)) == expected()
    model = surefoot.learn_model(frame, columns=columns)
    assert model.unused_columns == ("lot", "clerk")
    assert any("not used: lot, clerk" in note for note in model.model_notes)


def test_an_entry_may_share_a_short_name_with_a_role(read):
    steps = read(LOG.rename(columns={"state": "a", "next_state": "next_a"}).assign(t=1, next_t=1))
    assert steps.codes.tolist() == [[age, 1] for age in LOG.state]


def test_an_ending_at_the_time_limit_is_still_an_ending(read):
    steps = read(LOG.assign(terminated=LOG.done, truncated=LOG.state == 4, done=LOG.done | (LOG.state == 4)))
    assert contents(steps) == expected()


def test_truth_values_in_other_places(read):
    steps = read(LOG.drop(columns="done").assign(not_done=~LOG.done, reward=LOG.done, timeout=30))
    assert contents(steps) == expected(LOG.assign(reward=LOG.done * 1.0))
    assert steps.unused_columns == ("timeout",)


ORDERS = {
    "newest first": LOG[::-1],
    "newest first, no episodes": LOG[::-1].drop(columns="episode"),
    "interleaved": LOG.sort_values("state", kind="stable"),
    "shuffled, with steps": LOG.assign(step=LOG.state).sample(frac=1, random_state=0),
    "shuffled, with dates": LOG.assign(date=DAYS).drop(columns="episode").sample(frac=1, random_state=0),
    "a time that is a duration": LOG.assign(time=np.random.default_rng(0).random(len(LOG))),
    "episode numbers used twice": LOG.assign(
        episode=np.where(LOG.episode.isin(LOG.episode[LOG.done]), -1, LOG.episode)
    ),
}


@pytest.mark.parametrize("name", ORDERS)
def test_rows_in_any_known_order(read, name):
    assert contents(read(ORDERS[name])) == expected()


def test_arrays_may_be_newest_first_too():
    log = LOG[::-1]
    steps = Transitions.from_arrays(log.state, log.action, log.reward, log.next_state, log.done, episodes=log.episode)
    assert contents(steps) == expected()


BARE = LOG.drop(columns="next_state")
WITHOUT_NEXT = {
    "in order": BARE,
    "its own name": BARE.rename(columns={"state": "age"}).assign(Remarks="fine"),
    "newest first": BARE[::-1],
    "interleaved": BARE.sort_values("state", kind="stable"),
    "steps that restart": BARE.drop(columns="episode").assign(t=LOG.state),
    "steps that count down": BARE.drop(columns="episode").assign(t=LOG.state)[::-1],
    "typed dates, newest first": BARE.assign(date=DAYS.strftime("%d/%m/%Y"))[::-1],
}


@pytest.mark.parametrize("name", WITHOUT_NEXT)
def test_without_a_next_observation_each_row_leads_to_the_next(read, name):
    assert contents(read(WITHOUT_NEXT[name])) == expected(LOG[LOG.done | (LOG.state < 4)])


def test_a_missing_row_is_not_bridged(read):
    frame = pd.DataFrame({"step": [0, 1, 2, 4, 5], "state": [0, 1, 2, 4, 5], "action": 0, "reward": 1})
    steps = read(frame)
    assert (steps.codes.ravel().tolist(), steps.first.sum()) == ([0, 1, 4], 1)


def test_the_time_limit_counts_the_step_that_was_dropped():
    assert surefoot.learn_model(BARE).objective.horizon == 5


@pytest.mark.parametrize(
    ("frame", "message"),
    [
        (LOG.sample(frac=1, random_state=0), "out of order: row"),
        (BARE.sample(frac=1, random_state=0), "goes on after its last step"),
        (BARE.drop(columns="done")[::-1], "newest first"),
        (BARE.drop(columns="episode").assign(day=LOG.state).sort_values("day"), "not clear what follows what"),
        (BARE.rename(columns={"state": "age"}).assign(price=1), "not clear what the observation is.*age, price"),
        (LOG.drop(columns="episode").rename(columns={"next_state": "then"}), "not clear what the observation is"),
        (LOG.assign(state=["1O", *LOG.state[1:]]), "the state '1O' is not a finite number"),
        (LOG.assign(action=["Keep", *["keep"] * (len(LOG) - 1)]), "'keep' differs from 'Keep'"),
        (LOG.assign(state=[[1] * (age + 1) for age in LOG.state]), "not a list as long as the others"),
        (LOG.assign(state=[{"age": age} for age in LOG.state]), "the state is a dictionary"),
        (LOG.assign(state=[f"{row} kg" for row in LOG.index]), "'0 kg' is not a number, and such words hardly repeat"),
    ],
    ids=range(11),
)
def test_a_doubtful_log_is_refused(read, frame, message):
    with pytest.raises(SurefootError, match=message):
        read(frame)


@pytest.mark.parametrize(
    "cell",
    [
        lambda age: [age, 0.5, 1],
        lambda age: (age, 0.5, True),
        lambda age: np.array([age, 0.5, 1], np.float32),
        lambda age: np.array([[age], [0.5], [1]]),
        lambda age: repr(np.array([age, 0.5, 1], np.float32)),
        lambda age: [np.int64(age), np.float64(0.5), 1],
    ],
)
def test_a_list_in_a_cell(read, cell):
    steps = read(LOG.assign(state=list(map(cell, LOG.state)), next_state=list(map(cell, LOG.next_state))))
    assert steps.codes.tolist() == [[age, 0.5, 1] for age in LOG.state]
    assert steps.next_codes[:, 0].tolist() == (LOG.next_state - LOG.done).tolist()


@pytest.mark.parametrize(
    ("ages", "actions"),
    [
        (["neuf", "bon", "moyen", "usé", "vieux", "mort"], ["keep", "=sell"]),
        ([7, 499, 999, 9_999, 10**7, 10**12], [9_999, 499]),
        ([0, 1, 2, 3, 4, 5], [4.99, 9.99]),
        (["0", "1", "2", "3+", "4+", "5+"], [2**60, 2**60 + 1]),
    ],
)
def test_a_policy_takes_and_gives_the_logs_own_values(read, tmp_path, ages, actions):
    own = {name: [ages[age] for age in LOG[name]] for name in ("state", "next_state")}
    model = surefoot.learn_model(read(LOG.assign(**own, action=[actions[sold] for sold in LOG.action])))
    assert model.interface.actions.count == 2
    assert {model.behaviour(ages[1]) for _ in range(200)} == set(actions)

    def sell_second(age):
        return actions[age == ages[1]]

    assert surefoot.evaluate(model, sell_second, episodes=50, progress=False).estimate == 6
    surefoot.export(model.behaviour, tmp_path / "policy.csv")
    table = pd.read_csv(tmp_path / "policy.csv", dtype=str)
    assert set(table.state) >= set(map(str, ages[:5]))
    assert set(table.columns[1:]) == {f"P({action})" for action in actions}


def test_far_apart_action_codes_are_only_the_logged_ones():
    steps = Transitions.from_arrays([0, 1, 0], [499, 9_999, 999], [0, 0, 0], [1, 0, 1])
    assert [steps.interface.action_space.to_env(index) for index in range(steps.interface.actions.count)] == [
        499,
        999,
        9_999,
    ]
    assert steps.actions.tolist() == [0, 2, 1]


def test_words_beside_numbers_follow_a_given_space():
    space = spaces.Tuple([Choices(["low", "high"]), spaces.Discrete(3)])
    arrays = ([["low", 2], ["high", 1]], ["go", "stay"], [0, 0], [["high", 1], ["high", 0]])
    steps = Transitions.from_arrays(*arrays, observation_space=space, action_space=Choices(["stay", "wait", "go"]))
    assert (steps.codes.tolist(), steps.actions.tolist()) == ([[0, 2], [1, 1]], [2, 0])
    with pytest.raises(SurefootError, match=r"action of step 1 \('go'\) is not in the space"):
        Transitions.from_arrays(*arrays, action_space=spaces.Discrete(2))


def test_an_episode_whose_first_row_is_followed_by_a_gap_stays_an_episode():
    steps = [1, *range(3, 12)] * 2
    rows = {"episode": np.repeat([0, 1], 10), "step": steps, "state": steps, "action": [0, 1] * 10, "reward": 1.0}
    assert Transitions.from_csv(pd.DataFrame(rows)).first.sum() == 2
