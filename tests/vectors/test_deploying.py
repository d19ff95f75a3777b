"""A policy of vector actions after its run: stored, resumed, reported, distilled and exported."""

import shutil
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
from gymnasium import spaces
from rounds import a_round
from vector_problems import MIXED, batched_aim, hold_still, miss

import surefoot
from surefoot import SurefootError
from surefoot.algorithms.vector import distillation
from surefoot.networks.network import Network
from surefoot.policies.adapting import uniform_policy
from surefoot.policies.correction import Correction
from surefoot.policies.heads import Head
from surefoot.policies.policy import Policy
from surefoot.rollouts.shipping import pack, unpack
from surefoot.simulators.episodes import UNLIMITED
from surefoot.spaces.interface import Interface

# Written by surefoot.improve(batched_aim(), baseline=hold_still, max_steps=40_000, out=STORED), less its report.
STORED = Path(__file__).parents[1] / "fixtures" / "vectors_v2"


def test_a_stored_run_opens_with_its_rule_and_carries_on(tmp_path):
    folder = shutil.copytree(STORED, tmp_path / "run")
    result = surefoot.load(folder, baseline=hold_still)
    assert result.certificate.verdict == "confirmed"
    assert miss(result.policy) < 0.25
    with pytest.raises(SurefootError, match="Pass it again"):
        surefoot.load(folder).policy([0.0])
    with pytest.raises(SurefootError, match="does not act as the run's own"):
        surefoot.load(folder, baseline=lambda seen: np.full(2, 0.01))
    resumed = surefoot.resume(folder, problem=batched_aim(), baseline=hold_still, max_steps=20_000)
    assert len(resumed.history) > len(result.history)
    assert resumed.policy([0.3]).tolist() == surefoot.load(folder, baseline=hold_still).policy([0.3]).tolist()
    assert "New policy: mean action[" in resumed.report.read_text()


def test_a_corrected_rule_is_distilled_into_a_network_that_stands_free(tmp_path, monkeypatch):
    with pytest.raises(SurefootError, match=r"leans on the rule hold_still.*distill"):
        surefoot.export(STORED, tmp_path / "policy.onnx", baseline=hold_still)
    monkeypatch.setattr(distillation, "UPDATES_A_LESSON", 200)
    distilled = surefoot.distill(STORED, problem=batched_aim(), baseline=hold_still, max_steps=60_000)
    assert distilled.certified
    surefoot.export(distilled, tmp_path / "policy.npz")
    policy = surefoot.Distilled.load(tmp_path / "policy.npz").policy
    assert miss(policy) < 0.3
    model = onnxruntime.InferenceSession(surefoot.export(distilled, tmp_path / "policy.onnx").out)
    assert np.allclose(model.run(["action"], {"observation": np.array([[0.4]])})[0], policy([0.4]), atol=1e-5)


@pytest.mark.parametrize("masked", [False, True])
@pytest.mark.parametrize("all_ordered", [False, True])
def test_onnx_gives_the_policy_s_own_actions(masked, all_ordered, tmp_path):
    generator = np.random.default_rng(0)
    interface = Interface.of_simulator(spaces.Box(-1, 1, (3,)), MIXED, masked=masked)
    ordered = (interface.vectors.counts == 0) | all_ordered
    outputs = Head(interface.vectors, ordered).outputs
    seen = generator.uniform(-1, 1, (100, 3)).astype(np.float32)
    networks = [Network.new(np.zeros(3, np.int64), np.zeros(3, np.int64), (outputs,), generator) for _ in range(2)]
    for network in networks:
        network.standardise(seen)
        network.weights[:] = generator.normal(0, 2, len(network.weights))
    policy = Policy(interface, [Correction(tuple(networks), (0.7, 0.3), ordered, reach=np.full(outputs, 3.5))])
    masks = generator.random((100, 7)) < 0.7
    masks[:, [1, 3, 6]] = True
    masks[-1, :3] = False

    model = onnxruntime.InferenceSession(surefoot.export(policy, tmp_path / "policy.onnx").out)
    *parts, valid = model.run(None, {"observation": seen} | ({"mask": masks} if masked else {}))
    assert valid.tolist() == [True] * 99 + [not masked]
    for row in range(99):
        action = policy(seen[row], masks[row] if masked else None)
        assert np.allclose(parts[0][row], action["amount"], atol=1e-4)
        assert [np.asarray(part[row]).tolist() for part in parts[1:]] == [
            np.asarray(x).tolist() for x in action.values()
        ][1:]
    assert len(np.unique(parts[1])) > 3
    with pytest.raises(SurefootError, match="draws among vector actions"):
        surefoot.export(policy.mix(uniform_policy(interface), 0.1), tmp_path / "random.onnx")


def test_a_worker_s_copy_of_a_corrected_rule_plays_as_the_original():
    policy = surefoot.load(STORED, baseline=hold_still).policy
    with a_round(batched_aim(), policy) as round:
        runner = round.runner
        job = runner._trial_job()
        simulator = unpack(pack(runner.simulator, runner.simulator, lambda: job), None).value
        parts = [unpack(pack(part, runner.simulator, lambda: job), simulator).value for part in policy.components]
        copied = simulator.play(Policy(simulator.interface, parts, policy.weights), job, UNLIMITED)
        assert copied.totals.tolist() == runner.run(policy, job).totals.tolist()
