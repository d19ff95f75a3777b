"""Stopping a run at any moment, by any means, loses nothing and buys no extra chance."""

import errno
import json
import os
import shutil
import sys
from collections import Counter, defaultdict
from contextlib import suppress
from itertools import count, takewhile
from pathlib import Path

import numpy as np
import pytest
from hostile import noisy, rare
from offers import AlwaysTest, Offer, as_learned, improve_on, interrupt_at, ladder, of_kind

import surefoot
from surefoot.confidence.stakes import audit_stake, step_stake
from surefoot.errors import StoredRunError
from surefoot.rollouts.runner import Runner
from surefoot.seeding import Stream

PARTS = {"chooser": Offer([1, 1], [2, 2]), "step": AlwaysTest(steps=2)}


def start(out, **settings):
    return improve_on(ladder(), out=out, **PARTS | settings)


def carry_on(out, **settings):
    return surefoot.resume(out, **{"problem": ladder().problem, "workers": 1} | PARTS | settings)


def require_sound_accounts(result):
    """Every stake is the one that follows from the journal before it."""
    failed = audits = 0
    for record in result.records:
        if record.kind == "staked" and record.purpose == "step":
            assert record.stake == step_stake(0.05, failed)
            failed += 1
        elif record.kind == "staked" and record.stake:  # an audit that is carried on stakes nothing
            audits += 1
            assert record.stake == audit_stake(0.05, audits)
        elif record.kind == "accepted":
            failed -= 1


def require_ends_well(out):
    before, result = surefoot.load(out), carry_on(out)
    assert result.records[: len(before.records)] == before.records == surefoot.load(out).records[: len(before.records)]
    assert (len(result.steps), result.certificate.verdict) == (2, "confirmed")
    require_sound_accounts(result)


def test_interrupted_tests_and_audits_are_paid_for(tmp_path):
    start(tmp_path, callback=interrupt_at("staked"))
    carry_on(tmp_path, callback=interrupt_at("staked"))
    stopped = carry_on(tmp_path, callback=interrupt_at("staked", purpose="audit"))
    assert (stopped.stop_reason, stopped.certificate.verdict, len(stopped.steps)) == ("interrupted", "confirmed", 2)
    assert str(surefoot.load(tmp_path)) == str(stopped)
    stakes = [step_stake(0.05, failed) for failed in (0, 1, 2, 2)] + [audit_stake(0.05, 1), audit_stake(0.05, 2), 0]
    assert [record.stake for record in of_kind(carry_on(tmp_path), "staked")] == stakes


@pytest.fixture
def played(monkeypatch):
    """The keys of the episodes played so far, by the address of the stream that they came from."""
    origins, keys_of, draw, play = {}, defaultdict(list), Stream.keys, Runner.tried_together

    def keys(stream, count):
        drawn = draw(stream, count)
        origins.update(
            dict.fromkeys(drawn.tolist(), tuple(takewhile(lambda part: type(part) is not tuple, stream.address)))
        )
        return drawn

    def tried(runner, plays, *others):
        for key in np.concatenate([keys for _, keys in plays]).tolist():
            keys_of[origins[key]].append(key)
        return play(runner, plays, *others)

    monkeypatch.setattr(Stream, "keys", keys)
    monkeypatch.setattr(Runner, "tried_together", tried)
    return keys_of


def test_no_episode_serves_twice(tmp_path, played, monkeypatch):
    tried, cut = Runner.tried_together, set()

    def cut_down_once(runner, *plays):
        """Ctrl-C in the first test and in the first audit, once a whole block of pairs has been seen."""
        values = tried(runner, *plays)
        for purpose in {"test", "audit"} - cut:
            if any(purpose in address and len(seen) > len(set(seen)) for address, seen in played.items()):
                cut.add(purpose)
                raise KeyboardInterrupt
        return values

    monkeypatch.setattr(Runner, "tried_together", cut_down_once)
    start(tmp_path, step="certified")
    results = [carry_on(tmp_path, step=None) for _ in range(2)]
    assert [result.certificate.verdict for result in results] == ["confirmed", "confirmed"]
    assert sum("audit" in address for address in played) == 1
    assert cut == {"test", "audit"}
    assert sum("test" in address for address in played) == 3
    assert any("round" in address for address in played)
    assert max(Counter(key for keys in played.values() for key in set(keys)).values()) == 1
    for address, keys in played.items():
        # Once by each policy of the pair, unless the clock ended the brief audit between the two.
        assert "round" in address or max(Counter(keys).values()) == 2


def test_a_run_from_an_earlier_result_draws_other_episodes(played):
    from sklearn.linear_model import Ridge

    policy, keys = None, []
    for _ in range(2):
        played.clear()
        settings = {"regressor": Ridge(), "chooser": "auto", "step": AlwaysTest(stalls=1), "max_steps": 20_000}
        policy = improve_on(ladder(), baseline=policy, **settings).policy
        keys.append({key for address, keys in played.items() if "test" in address for key in keys})
    assert all(keys)
    assert not keys[0] & keys[1]


def failing_at(monkeypatch, moment, fail):
    """Calls `fail` in place of the `moment`-th operation that changes the disk, and of every later one."""
    clock = count()

    def guarded(operation):
        def call(*arguments, **options):
            if next(clock) >= moment:
                fail()
            return operation(*arguments, **options)

        return call

    for name in ("replace", "rename", "mkdir", "touch"):
        monkeypatch.setattr(Path, name, guarded(getattr(Path, name)))
    monkeypatch.setattr(os, "fsync", guarded(lambda descriptor: None))
    return clock


@pytest.fixture(autouse=True)
def no_waiting_for_the_disk(monkeypatch):
    monkeypatch.setattr(os, "fsync", lambda descriptor: None)


@pytest.fixture(autouse=True)
def no_second_report(monkeypatch):
    """These tests resume hundreds of runs, and never read the page."""
    monkeypatch.setattr("surefoot.api.resume.leave_report", lambda folder: None)


@pytest.mark.parametrize("exists", [False, True])
def test_a_full_disk_at_every_write(tmp_path, exists):
    def full():
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    # A folder that exists differs only in how it is first filled.
    for moment in range(20) if exists else count():
        out, announced = tmp_path / str(moment), []
        if exists:
            out.mkdir()
        with pytest.MonkeyPatch.context() as patch:
            failing_at(patch, moment, full)
            try:
                start(out, callback=announced.append)
                break
            except StoredRunError as error:
                assert "No space left" in str(error)
        if (out / "run.json").exists():
            assert surefoot.load(out).records[: len(announced)] == tuple(announced)
            require_ends_well(out)
        else:
            assert not announced
            assert start(out).improved
    assert moment >= 19
    assert not list(tmp_path.glob(".*"))


def test_a_kill_at_every_write(tmp_path):
    """A copy of the folder, taken as the run goes, is what a kill at that moment would leave."""
    out, copies = tmp_path / "run", []

    def copy():
        if (out / "run.json").exists():
            copies.append(shutil.copytree(out, tmp_path / str(len(copies))))

    with pytest.MonkeyPatch.context() as patch:
        failing_at(patch, 0, copy)
        start(out)
    assert len(copies) > 30
    for folder in copies:
        with (folder / "journal.jsonl").open("ab") as journal:
            journal.write(b'{"record": {"kind": "acc')
        require_ends_well(folder)


def pressing_ctrl_c_at(line):
    """A tracer that interrupts at that many lines into the run's own machinery, after its first episode."""
    clock, watched = (
        count(),
        (
            "driver.py",
            "judge.py",
            "recorder.py",
            "writing.py",
            "files.py",
            "guard.py",
            "audit.py",
            "cpi/loop.py",
            "history.py",
        ),
    )
    began = []

    def on_line(frame, event, argument):
        if event == "line" and next(clock) == line:
            raise KeyboardInterrupt
        return on_line

    def on_call(frame, event, argument):
        if frame.f_code.co_qualname == "Run.check":
            began.append(True)
        return on_line if began and frame.f_code.co_filename.endswith(watched) else None

    return on_call, clock


def traced(tracer, work):
    before = sys.gettrace()
    sys.settrace(tracer)
    try:
        return work()
    finally:
        sys.settrace(before)


@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")
@pytest.mark.parametrize("resuming", [False, True])
def test_ctrl_c_at_any_line(tmp_path, resuming):
    def attempt(line):
        out, (tracer, clock) = tmp_path / str(line), pressing_ctrl_c_at(line)
        if resuming:
            start(out, callback=interrupt_at("accepted"))
        return out, traced(tracer, lambda: carry_on(out) if resuming else start(out)), next(clock)

    *_, lines = attempt(-1)
    verdicts = set()
    for line in np.linspace(0, lines - 8, 15 if resuming else 45).astype(int):
        out, result, _ = attempt(line)
        verdicts.add(result.certificate.verdict)
        assert result.policy.probabilities([0]).argmax() == len(result.steps) * result.improved
        if result.out is not None:
            assert surefoot.load(out).certificate == result.certificate
            require_ends_well(out)
    assert verdicts == ({"confirmed"} if resuming else {"unaudited", "confirmed"})


def test_ctrl_c_after_the_audit_keeps_its_verdict(tmp_path, monkeypatch):
    def press(*arguments):
        raise KeyboardInterrupt

    monkeypatch.setattr("surefoot.runs.driver.near_optimal", press)
    results = [improve_on(rare(1, -1_000, 500, 1), [1], step=AlwaysTest(), seed=seed) for seed in range(4)]
    assert {result.certificate.verdict for result in results if result.steps} == {"reverted"}


def test_a_finished_run_comes_back_as_it_was_and_is_not_audited_again(tmp_path):
    result = start(tmp_path)
    assert carry_on(tmp_path).records == result.records
    more = carry_on(tmp_path, max_steps=np.int64(50_000))
    assert more.certificate == result.certificate
    assert len(of_kind(more, "staked")) == len(of_kind(result, "staked"))


def test_resuming_spends_what_is_left_or_what_is_granted(tmp_path):
    step = AlwaysTest(alpha=0.05, steps=99, pairs=10**6)
    start(tmp_path, step=step, max_steps=20_000, callback=interrupt_at("accepted"))
    spent = carry_on(tmp_path, step=step).simulator_steps
    assert 15_000 < spent <= 20_000
    assert 7_500 < carry_on(tmp_path, step=step, max_steps=10_000).simulator_steps - spent <= 10_000


def test_a_reverted_run_carries_on_from_the_baseline(tmp_path):
    gamble, parts = rare(1, -1_000, 500, 1), {"chooser": Offer([1]), "step": AlwaysTest()}
    runs = (improve_on(gamble, out=tmp_path / str(seed), seed=seed, **parts) for seed in range(9))
    out = next(result.out for result in runs if result.steps)
    assert not surefoot.load(out).improved
    result = carry_on(out, problem=gamble.problem, chooser=Offer([1]), step=AlwaysTest(steps=2), max_steps=20_000)
    assert (result.improved, result.certificate.verdict) == (False, "reverted")
    assert {record.test.cap for record in of_kind(result, "refused")} >= {1_001}


def test_the_chooser_gets_its_memory_back(tmp_path):
    class Recalls(Offer):
        def propose(self, round):
            memories.append(dict(round.memory))
            return super().propose(round)

    memories = []
    start(tmp_path, callback=interrupt_at("accepted"))
    carry_on(tmp_path, chooser=Recalls([2, 2]))
    assert memories[0] == {"accepted": 0}


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"problem": None}, "problem="),
        ({"chooser": None}, "chooser="),
        ({"problem": ladder(3).problem}, "other observations or actions"),
        ({"problem": noisy([[0, 1, 2]] * 2, 1).problem}, "does not behave as"),
        ({"baseline": lambda observation: 0}, "does not act as"),
        ({"delta": 0.5}, "delta cannot be given"),
        ({"seed": 1}, "seed cannot be given"),
    ],
)
def test_a_run_cannot_be_resumed_as_another(tmp_path, change, message):
    records = start(tmp_path, callback=interrupt_at("accepted")).records
    with pytest.raises(StoredRunError, match=message):
        carry_on(tmp_path, **change)
    assert surefoot.load(tmp_path).records == records


@pytest.mark.parametrize("kind", ["started", "accepted", "stopped", "finished"])
def test_a_run_in_a_model_never_reads_as_certified(tmp_path, capsys, kind):
    model = as_learned(ladder().problem, "the model was learned from a log.")
    settings = {"baseline": [0, 0], "workers": 1, "progress": True, "callback": interrupt_at(kind)}
    results = [surefoot.improve(model, out=tmp_path, **PARTS | settings), surefoot.load(tmp_path)]
    with pytest.raises(StoredRunError, match="learned model"):
        carry_on(tmp_path, max_steps=1e5)
    for result in [*results, carry_on(tmp_path, problem=model), surefoot.load(tmp_path)]:
        assert result.certificate.verdict == "uncertified"
        assert model.capabilities.notes[0] in result.certificate.notes
        assert " certified" not in str(result)
    assert " certified" not in capsys.readouterr().err


def test_the_command_resumes(tmp_path, monkeypatch, capsys):
    from surefoot.cli import main

    settings = {"env_kwargs": {"is_slippery": False}, "max_steps": 4_000, "workers": 1}
    before = surefoot.improve("FrozenLake-v1", out=tmp_path, callback=interrupt_at("started"), **settings)
    monkeypatch.setattr(sys, "argv", ["surefoot", "resume", str(tmp_path), "--json", "--quiet", "--workers", "1"])
    with suppress(SystemExit):
        main()
    printed = json.loads(capsys.readouterr().out)
    assert before.simulator_steps < printed["simulator_steps"] == surefoot.load(tmp_path).simulator_steps <= 4_400
    assert printed["stop_reason"] != before.stop_reason == "interrupted"
