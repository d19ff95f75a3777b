"""Trees from whole runs, on problems whose best small rules are known."""

import csv
import html
import json
import re
import runpy
from dataclasses import replace

import cues
import numpy as np
import pytest
from offers import AlwaysTest, Offer
from typer.testing import CliRunner
from vector_problems import batched_aim, best, hold_still, miss

import surefoot
from surefoot import BatchedSimulator, Objective, SurefootError
from surefoot.algorithms.trees import lessons
from surefoot.algorithms.trees.worth import Worth
from surefoot.cli import app
from surefoot.policies.policy import Policy
from surefoot.policies.tree import Tree
from surefoot.policies.tree_nodes import RULE, AtMost, Formula, Leaf, Split

STEPS = 60_000
CELLS = np.array(list(np.ndindex(8, 8)), float)
NAMES = {"observations": ["<b>stock</b>", "=in transit"], "actions": ["order"], "unit": "€", "total": "profit"}


@pytest.fixture(autouse=True)
def one_lesson(monkeypatch):
    """In these problems no action bears on the next state, so further lessons would meet the same states."""
    monkeypatch.setattr(lessons, "LESSONS", 1)


def drawn(reward, actions=10, steps=2, **parts):
    """Each step shows one of the `CELLS`."""

    def draw(noise):
        return CELLS[noise.integers(len(CELLS))]

    def step(states, chosen, noise):
        earned, *measured = (
            reward(states, chosen),
            *([(chosen * (0.5 + noise.random()),)] if "measures" in parts else []),
        )
        return draw(noise), earned, False, *measured

    return BatchedSimulator(start=draw, step=step, actions=actions, objective=Objective.total(steps), **parts)


def run_to(problem, teacher, **settings):
    parts = {"chooser": Offer(teacher), "step": AlwaysTest(), "restarts": "start", "max_steps": 20_000, "workers": 1}
    result = surefoot.improve(problem, **{"baseline": nothing} | parts | settings)
    assert result.improved
    return result


def as_policy(interface, root):
    return Policy(interface, [Tree(interface, root)])


def nothing(seen):
    return 0


def order_up_to(seen):
    position = np.sum(seen, axis=-1)
    return np.where(position <= 5, 9 - position, 0).astype(int)


def shop(**parts):
    return drawn(lambda states, orders: -np.abs(orders - order_up_to(states)), **parts)


def stored_shop(folder, **settings):
    position = ((0, 1.0), (1, 1.0))
    root = Split(AtMost(position, 5), Leaf((Formula(9, ((0, -1.0), (1, -1.0))),)), Leaf((Formula(0),)))
    problem = shop(measures=["waste"])
    return run_to(problem, as_policy(problem.interface, root), out=folder, **settings), problem


def page_text(path):
    return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", path.read_text().partition("<body>")[2])).split())


def test_an_s_s_rule_is_found_in_two_leaves_and_reaches_the_files_and_the_page(tmp_path):
    result, problem = stored_shop(tmp_path / "run", names=NAMES, measures=["waste"])
    assert "as a tree" not in page_text(result.report)
    tree = surefoot.distill(result, problem=problem, leaves=6, max_steps=STEPS)
    assert tree.lines == [
        "If <b>stock</b> + =in transit <= 5, then order = 9 - <b>stock</b> - =in transit.",
        "Else order = 0.",
    ]
    assert tree.certificate.lower < 2 * order_up_to(CELLS).mean() < tree.certificate.upper
    assert [size.leaves for size in tree.sizes] == [1, 2, None]
    assert tree.sizes[0].gain < tree.sizes[1].gain == tree.sizes[2].gain
    assert surefoot.distill(result, problem=problem, leaves=6, max_steps=STEPS).certificate == tree.certificate

    act = runpy.run_path(str(surefoot.export(tree, tmp_path / "rule.py").out))["act"]
    assert list(map(act, CELLS.tolist())) == order_up_to(CELLS).tolist()
    for source in (tree, result.out):
        exported = surefoot.export(source, tmp_path / "rule.csv", overwrite=True)
        header, *rows = csv.reader(exported.out.read_text().splitlines())
        assert header == ["<b>stock</b>", "'=in transit", "order"]
        assert np.array(rows, int).tolist() == np.column_stack([CELLS, order_up_to(CELLS)]).tolist()
        assert "only the whole numbers that some episodes spanned" in str(exported)

    page = page_text(result.report)
    first = page.partition("Why did it stop?")[0]
    assert all(line in first for line in tree.lines)
    assert (
        f"raises the profit by about {result.certificate.estimate:.3g} € ({100 * result.certificate.share:.0f}%)"
        in first
    )
    assert "Under it, waste rose from 0 to" in first
    assert "2 (the certified tree)" in page.partition("What each further leaf buys")[2]
    assert "<b>stock" not in result.report.read_text()
    renamed = surefoot.report(result, tmp_path / "other.html", names={"observations": ["a", "b"]})
    assert "If a + b <= 5, then order = 9 - a - b." in page_text(renamed)


def test_a_tree_that_cannot_gain_is_not_certified_or_written(tmp_path):
    problem = drawn(lambda states, actions: np.where(states[:, 0] == 7, 1.0, -1.0) * actions, actions=2)
    result = run_to(problem, lambda seen: int(seen[0] == 7))
    tree = surefoot.distill(result, problem=problem, leaves=1, max_steps=STEPS)
    assert (tree.certified, tree.lines) == (False, [])
    with pytest.raises(SurefootError, match="Nothing was written"):
        surefoot.export(tree, tmp_path / "rule.py")
    for leaves in (0, 65, 2.5, True):
        with pytest.raises(SurefootError, match="from 1 to 64"):
            surefoot.distill(result, problem=problem, leaves=leaves)
    with pytest.raises(SurefootError, match="holds a decision tree"):
        surefoot.export(result, tmp_path / "rule.py")


def test_a_leaf_goes_where_an_action_is_worth_most_and_not_where_it_is_commonest(monkeypatch):
    """Action 1 is worth 0.01 in nearly half of the states. Action 2 is worth 5 in an eighth, and costs 5 elsewhere."""

    def reward(states, actions):
        slight = 0.01 * np.where(states[:, 0] < 4, 1, -1)
        return np.choose(actions, [0, slight, np.where(states[:, 1] == 7, 5, -5)])

    problem = drawn(reward, actions=3)
    result = run_to(problem, lambda seen: 2 if seen[1] == 7 else int(seen[0] < 4))

    def kept():
        tree = surefoot.distill(result, problem=problem, leaves=2, standalone=True, max_steps=STEPS)
        return 2 * reward(CELLS, np.array(list(map(tree.policy or tree.uncertified, CELLS)))).mean()

    assert kept() == pytest.approx(2 * 5 / 8)
    monkeypatch.setattr(Worth, "measure", lambda *_: None)
    assert kept() < 0.1


def chequered(seen):
    return int(seen[0] + seen[1]) % 2


def test_a_rule_that_no_small_tree_can_copy_is_kept_with_its_exception(tmp_path):
    def right(states):
        return np.where(states[..., 0] == 7, 2, states.sum(axis=-1) % 2).astype(int)

    problem = drawn(lambda states, actions: 1.0 * (actions == right(states)), actions=3)
    result = run_to(problem, right, baseline=chequered)
    again = {"problem": problem, "leaves": 2, "max_steps": STEPS}
    tree = surefoot.distill(result, **again)
    assert tree.lines == ["Follow your rule, except in these cases.", "If observation[0] > 6, then action = 2."]
    act = runpy.run_path(str(surefoot.export(result, tmp_path / "rule.py", **again).out))["act"]
    assert list(map(act, CELLS.tolist())) == list(map(tree.policy, CELLS)) == right(CELLS).tolist()
    with pytest.raises(SurefootError, match="Nothing was written"):
        surefoot.export(result, tmp_path / "rule.onnx", **again)


def chequered_below(seen, top=0):
    return chequered(seen) if seen[1] < top else 0


def test_a_tree_builds_on_the_tuned_rule_in_every_file(tmp_path):
    def right(states):
        return np.where(states[..., 0] == 7, 2, states.sum(axis=-1) % 2 * (states[..., 1] < 6)).astype(int)

    problem = drawn(lambda states, actions: 1.0 * (actions == right(states)), actions=3)
    tuning = {"baseline": chequered_below, "tune": {"top": (0, 8)}, "chooser": "tune", "max_steps": STEPS}
    result = surefoot.improve(problem, **tuning, out=tmp_path / "run")
    assert "Your rule, tuned Set top to 6 (today 0). This is the new policy." in page_text(result.report)
    result = replace(result, policy=surefoot.improve(problem, baseline=right, max_steps=0).policy)
    tree = surefoot.distill(result, problem=problem, leaves=2, max_steps=STEPS)
    assert tree.lines[0] == "Follow your rule (with top=6), except in these cases."
    stored = surefoot.Distilled.load(surefoot.export(tree, tmp_path / "tree.npz").out, baseline=chequered_below)
    act = runpy.run_path(str(surefoot.export(tree, tmp_path / "rule.py").out))["act"]
    assert [act(seen, rule=chequered_below) for seen in CELLS] == list(map(stored.policy, CELLS)) == [*right(CELLS)]


def test_one_leaf_holds_a_linear_law_for_vector_actions():
    result = run_to(batched_aim(), best, baseline=hold_still)
    tree = surefoot.distill(result, problem=batched_aim(), leaves=3, max_steps=STEPS)
    assert tree.lines == ["Always: action[0] = 0.3 + 0.5 * observation; action[1] = 0.3 - 0.5 * observation."]
    assert miss(tree.policy) < 1e-6


def test_a_tree_is_moved_inside_a_limit_that_a_copy_of_the_policy_would_break():
    """Rushing earns most at a high first number. The policy mostly rushes at 3 or more, but not always."""
    problem = drawn(lambda states, actions: actions * (1 + states[:, 0]), actions=2, measures=["wear"])
    eager = as_policy(problem.interface, Split(AtMost(((0, 1.0),), 2), Leaf((Formula(0),)), Leaf((Formula(1),))))
    settings = {"step": "certified", "constraints": ["wear <= 0.45"], "max_steps": 100_000}
    result = run_to(problem, eager, **settings)
    tree = surefoot.distill(result, problem=problem, leaves=2, max_steps=400_000)
    assert [tree.policy([x, 0]) for x in range(8)] == [0] * 5 + [1] * 3
    assert [check.confirmed for check in tree.certificate.constraints] == [True]
    greedy = surefoot.distill(result, problem=problem, max_steps=20_000)
    assert (greedy.certified, greedy.certificate.verdict) == (False, "infeasible")


def test_a_tree_with_masks_and_a_rule_runs_natively_as_it_does_in_python():
    problem = cues.compiled(masked=True, heuristic=cues.right_natively)
    root = Split(AtMost(((0, 1.0),), 0), RULE, Leaf((Formula(2),)))
    policy = problem.heuristic_policy().with_only(Tree(problem.interface, root))
    assert problem.pace(policy).native
    # The cue 0 is left to the rule. At 1 the mask forbids 2, whose nearest is 1. So every cue is named.
    assert surefoot.evaluate(problem, policy, episodes=50, workers=1).mean == cues.STEPS


def test_the_command_writes_a_tree_and_a_table_of_a_boxs_whole_numbers(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    interface = surefoot.improve(cues.Cue, baseline=nothing, max_steps=0).policy.interface
    run_to(
        cues.Cue,
        as_policy(interface, Leaf((Formula(0, ((0, 1.0),)),))),
        baseline=cues.wrong,
        max_steps=3_000,
        out="run",
    )
    words = ["export", "run", "--problem", "cues:Cue", "--baseline", "cues:wrong", "--quiet"]
    names = json.dumps({"observations": ["cue"], "actions": ["red", "green", "blue"]})
    output = (
        CliRunner()
        .invoke(app, [*words, "--leaves", "4", "--max-steps", "6000", "--names", names], catch_exceptions=False)
        .output
    )
    assert "If cue <= 0, then red." in output or "If cue > 1, then blue." in output
    assert [runpy.run_path("run/tree.py")["act"]([cue]) for cue in range(3)] == [0, 1, 2]
    assert "those of the space: cue from 0 to 2" in str(surefoot.export("run", "table.csv", names=json.loads(names)))
    assert (tmp_path / "table.csv").read_text().split() == ["cue,action", "0,red", "1,green", "2,blue"]


def test_observations_that_are_not_whole_get_no_table(tmp_path):
    class Blurred(cues.Cue):
        def show(self):
            return np.array([self.cue / 2])

    result = run_to(Blurred, lambda seen: int(2 * seen[0]), max_steps=3_000)
    with pytest.raises(SurefootError, match="observations are continuous"):
        surefoot.export(result, tmp_path / "table.csv", problem=Blurred)
