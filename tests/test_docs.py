"""The README and the manual: their code runs, their links lead somewhere, and the reference is complete.

A page's blocks run in order, in one namespace and one folder. That folder starts with what the README leaves behind. A
block with a file's name after its language is saved under that name.
"""

import re
import shlex
import shutil
import sys
from contextlib import contextmanager
from dataclasses import fields
from functools import wraps
from importlib import import_module
from importlib.util import find_spec
from inspect import signature
from pathlib import Path

import pytest
from typer.main import get_command

import surefoot
from surefoot import cli
from surefoot.cli import names

ROOT = Path(__file__).parents[1]
README, PAGES = ROOT / "README.md", sorted((ROOT / "docs").glob("*.md"))
COMMANDS = get_command(cli.app).commands
BLOCK = re.compile(r"^```(\w*) *(\S*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
OPTIONAL_PACKAGES = ("stable_baselines3",)
# These need a cluster, a screen, or minutes.
ONLY_PARSED = {"--cluster", "--render", "reproduce"}
# Most examples need only run. These must also find and certify a gain, or afford one of the theorem's updates.
MOST_STEPS = 2_000
MORE_STEPS = {"README": 50_000, "deploying": 12_000, "distilling": 12_000, "trees": 12_000, "theory": 1_200_000}
VERBS = {
    "surefoot": ("improve", "resume", "compare", "check", "distill"),
    "surefoot.api.check": ("check",),
    "surefoot.api.export": ("distill",),
}


def capped(verb, most_steps):
    @wraps(verb)
    def call(*arguments, max_steps=None, max_seconds=None, **others):
        others |= {"workers": 1} if "workers" in others else {}
        return verb(*arguments, max_steps=min(max_steps or most_steps, most_steps), **others)

    return call


@contextmanager
def reader_in(folder, most_steps):
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        patch.syspath_prepend(folder)
        for home, verbs in VERBS.items():
            for verb in verbs:
                module = import_module(home)
                patch.setitem(vars(module), verb, capped(getattr(module, verb), most_steps))
        try:
            yield
        finally:
            # The next page has a shop.py of its own.
            sys.modules.pop("shop", None)
            names._module.cache_clear()
            names._run_file.cache_clear()


def run_commands(script):
    for line in script.splitlines():
        for part in line.split("&&"):
            words = shlex.split(part, comments=True)
            if words and Path(words[0]).name == "surefoot":
                verb, context = COMMANDS[words[1]], COMMANDS[words[1]].make_context(words[1], words[2:])
                if ONLY_PARSED.isdisjoint(words):
                    verb.invoke(context)


def follow(page, folder):
    """Do as the page says, and give the names that its Python made."""
    namespace, text = {"__name__": "reader"}, page.read_text(encoding="utf-8")
    with reader_in(folder, MORE_STEPS.get(page.stem, MOST_STEPS)):
        for block in BLOCK.finditer(text):
            language, file, code = block.groups()
            if file:
                Path(file).write_text(code, encoding="utf-8")
            elif language == "sh":
                run_commands(code)
            elif language == "python" and all(find_spec(name) for name in OPTIONAL_PACKAGES if name in code):
                lines_before = "\n" * text.count("\n", 0, block.start(3))  # so that a traceback shows the page's line
                exec(compile(lines_before + code, str(page), "exec"), namespace)
    return namespace


@pytest.fixture(scope="module")
def after_readme(tmp_path_factory):
    folder = tmp_path_factory.mktemp("readme")
    shutil.copytree(ROOT / "examples", folder / "examples")
    return folder, follow(README, folder)


def test_the_readme_leads_to_a_report_and_a_model_that_acts_as_the_policy(after_readme):
    folder, namespace = after_readme
    stored = surefoot.load(folder / "runs/shop")
    assert stored.certificate.verdict == namespace["result"].certificate.verdict == "confirmed"
    assert stored.report == folder / "runs/shop/report.html"
    assert stored.policy.probabilities([[0.0], [3.0]])[[0, 1], namespace["orders"]].all()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_a_pages_code_runs(page, after_readme, tmp_path):
    text = page.read_text(encoding="utf-8")
    assert text.count("```") == 2 * len(BLOCK.findall(text)), "a block would be passed over"
    follow(page, shutil.copytree(after_readme[0], tmp_path / "reader"))


@pytest.mark.parametrize(
    ("block", "words"),
    [
        ("python\nimport surefoot\nsurefoot.improve('CartPole-v1', patience=3)", "patience"),
        ("sh\ntrue && .venv/bin/surefoot reproduce --colour red", "No such option"),
        ("sh\nsurefoot report runs/none", "runs/none"),
    ],
)
def test_an_outdated_example_fails(block, words, tmp_path):
    (page := tmp_path / "page.md").write_text(f"```{block}\n```\n")
    with pytest.raises(Exception, match=words):
        follow(page, tmp_path)


def prose(page):
    return BLOCK.sub("", page.read_text(encoding="utf-8"))


def links(page):
    found = re.findall(r"(?<!!)\[[^\[\]]+\]\(([^():#]*)#?([^():]*)\)", prose(page))
    return {((page.parent / path).resolve() if path else page, anchor) for path, anchor in found}


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def test_every_link_leads_somewhere_and_the_readme_links_every_page():
    for page in (README, ROOT / "CHANGELOG.md", *PAGES):
        for target, anchor in links(page):
            assert target.exists(), f"{page.name} links to {target}"
            assert not anchor or anchor in anchors(target), f"{page.name} links to {target.name}#{anchor}"
    assert set(PAGES) <= {target for target, _ in links(README)}


def test_the_reference_has_every_public_name_command_and_argument():
    reference = prose(ROOT / "docs/reference.md")
    quoted = set(re.findall(r"\w+", " ".join(re.findall(r"`([^`]+)`", reference))))
    wanted = {*surefoot.__all__, *signature(surefoot.improve).parameters}
    wanted |= {field.name for kind in (surefoot.Result, surefoot.Certificate) for field in fields(kind)}
    assert wanted - quoted == set()
    assert [verb for verb in COMMANDS if f"`surefoot {verb} " not in reference] == []
