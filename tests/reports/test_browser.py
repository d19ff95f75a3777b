"""The page as headless Chromium lays it out."""

import html
import json
import os
import re
import shutil
import subprocess

import gymnasium as gym
import numpy as np
import pytest
from offers import AlwaysTest, Offer

import surefoot

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
FLAGS = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking --disable-sync"
NAME = "\"'></title></svg><img src=x.png><script>document.title=1</script>{{7*7}}" + "long" * 30

# Frames give the page any width, which a headless window does not.
HARNESS = """<meta charset="utf-8"><body>%s<script>
onload = () => document.body.textContent = JSON.stringify([...document.querySelectorAll("iframe")].map(frame => {
  const page = frame.contentDocument;
  page.querySelector("details").open = true;
  return {
    overflow: page.documentElement.scrollWidth - page.documentElement.clientWidth,
    requests: frame.contentWindow.performance.getEntriesByType("resource").length,
    active: page.querySelectorAll("script, img, link, [src], [href]").length,
    charts: [...page.querySelectorAll("svg")].map(chart => chart.getBoundingClientRect().width),
    text: page.title + page.body.innerText,
  };
}));
</script>"""


class Named(gym.Env):
    observation_space = gym.spaces.Dict({NAME: gym.spaces.Box(0, 1, (3,), np.float64)})
    action_space = gym.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.shown = {NAME: self.np_random.random(3)}
        return self.shown, {}

    def step(self, action):
        return self.shown, 1e6 * action * self.shown[NAME][2], True, False, {NAME: action}


def never(observation):
    return 0


Named.__name__ = never.__name__ = NAME


def laid_out(folder, frames):
    tags = [f'<iframe width="{width}" srcdoc="{html.escape(page)}"></iframe>' for page, width in frames]
    (harness := folder / "harness.html").write_text(HARNESS % "".join(tags), encoding="utf-8")
    flags = [*FLAGS.split(), "--disable-component-update", "--host-resolver-rules=MAP * ~NOTFOUND"]
    flags += ["--no-sandbox"] if hasattr(os, "geteuid") and os.geteuid() == 0 else []
    command = [CHROMIUM, *flags, f"--user-data-dir={folder / 'profile'}", "--dump-dom", harness.as_uri()]
    dom = subprocess.run(command, capture_output=True, encoding="utf-8", check=True, timeout=180).stdout
    return json.loads(html.unescape(re.search(r"<body>(.*)</body>", dom, re.DOTALL)[1]))


@pytest.mark.skipif(CHROMIUM is None, reason="needs Chromium on PATH")
def test_the_page_fits_a_phone_asks_for_nothing_and_keeps_names_as_text(tmp_path):
    parts = {
        "baseline": never,
        "chooser": Offer("uniform"),
        "step": AlwaysTest(),
        "restarts": "start",
        "measures": NAME,
    }
    result = surefoot.improve(Named, max_steps=4_000, workers=1, out=tmp_path / "run", **parts)
    page = result.report.read_text(encoding="utf-8")
    broken = page.replace("</main>", '<img src="x.png"><p style="width: 500px">wide</p></main>')
    *views, control = laid_out(tmp_path, [(page, 320), (page, 1280), (broken, 320)])
    for view in views:
        assert (view["overflow"], view["requests"], view["active"]) == (0, 0, 0)
        assert len(view["charts"]) == 7
        assert min(view["charts"]) > 150
        for place in (f"{NAME}: Surefoot report", f"baseline: {NAME}", f"{NAME}[2]", f"{NAME}\t0"):
            assert place in view["text"]
    assert control["overflow"] > 0
    assert control["active"] == 1
    assert not re.search(r"url\(|@import|https?:", page)
