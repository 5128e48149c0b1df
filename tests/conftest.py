import json
import os
import shutil
import subprocess
import sys
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from perfutils import notes

ROOT = Path(__file__).resolve().parents[1]
CLOUDS = ("AWS_", "AZURE_", "AZURITE_", "GOOGLE_")

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
os.environ["PATH"] = os.pathsep.join([str(ROOT / ".tools" / "bin"), os.environ["PATH"]])
for name in list(os.environ):
    if name.startswith(("GITHUB_", "CI_COMMIT_", "HUD_", "PERFUTILS_STORE", "PERFUTILS_KUSTO", *CLOUDS)):
        del os.environ[name]

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, max_examples=50, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def shared():
    """The folder of real files that stands beside the repository."""
    folder = ROOT.parent / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("../shared/data is absent")
    return folder


@pytest.fixture(scope="session")
def need():
    """`need(thing, reason)` returns the thing. Where it is missing, the test skips, except in CI."""

    def check(thing, reason):
        if not thing:
            (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)
        return thing

    return check


@pytest.fixture(scope="session")
def cli(tmp_path_factory):
    """Run `perfutils ARGS...` in a process of its own. `env` adds to the environment."""

    def run(*args, cwd=None, env=None):
        return subprocess.run(
            [sys.executable, "-m", "perfutils", *map(str, args)],
            cwd=cwd or tmp_path_factory.mktemp("cwd"),
            env={**os.environ, **(env or {})},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            encoding="utf-8",
            errors="replace",
            timeout=600,
        )

    return run


@dataclass
class Written:
    """What a report command printed and wrote."""

    name: str
    folder: Path
    returncode: int
    stdout: str
    stderr: str

    def text(self, suffix):
        path = self.folder / f"{self.name}.{suffix}"
        assert path.exists(), self.stderr
        return path.read_text(encoding="utf-8")

    @property
    def html(self):
        return self.text("html")

    @property
    def summary(self):
        return json.loads(self.text("json"))

    def sheet(self, name):
        import pandas as pd

        assert self.returncode in (0, 1), self.stderr
        return pd.read_excel(self.folder / f"{self.name}.xlsx", sheet_name=name, engine="openpyxl")


@pytest.fixture(scope="session")
def run_report(cli, tmp_path_factory):
    """Run a report, once for each distinct command line."""

    @cache
    def run(name, *args):
        folder = tmp_path_factory.mktemp("report")
        done = cli(name, *args, "--output-dir", folder)
        return Written(name.replace("-", "_"), folder, done.returncode, done.stdout, done.stderr)

    return run


@pytest.fixture
def warnings_heard():
    """The text of each warning given during the test."""
    heard = []
    previous = notes.listen(lambda note: heard.append(note.text) if note.warning else None)
    yield heard
    notes.listen(previous)


@pytest.fixture(autouse=True)
def _no_listener_left_behind():
    yield
    notes.listen(None)


@pytest.fixture(scope="module")
def browser(need):
    from playwright.sync_api import sync_playwright

    program = need(shutil.which("chromium") or shutil.which("chromium-browser"), "Chromium is not installed")
    with sync_playwright() as playwright:
        quiet = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]
        rule = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
        yield playwright.chromium.launch(executable_path=program, args=[*quiet, rule])


@pytest.fixture
def open_page(browser):
    """Open an HTML file. The test fails if the page makes a request, logs an error or shows a dialog."""
    pages, faults = [], []

    def open_(path, width=1280):
        page = browser.new_page(viewport={"width": width, "height": 900})
        pages.append(page)
        page.on("request", lambda asked: asked.url.startswith((path.as_uri(), "data:")) or faults.append(asked.url))
        page.on("console", lambda message: message.type == "error" and faults.append(message.text))
        page.on("pageerror", faults.append)
        page.on("dialog", lambda dialog: (faults.append(dialog.message), dialog.dismiss()))
        page.goto(path.as_uri())
        return page

    yield open_
    for page in pages:
        page.close()
    assert faults == []
