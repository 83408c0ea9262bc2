"""The HTML report, in headless Chromium."""

import os
import shutil
import subprocess
from html.parser import HTMLParser

import pytest
from dumps import NOW, service, write

HOSTILE = "</text></style><script>alert(1)</script><img src=x onerror=alert(1)>'\"&amp;"


class Document(HTMLParser):
    def __init__(self, markup):
        super().__init__()
        self.tags, self.attributes, self.texts = set(), set(), []
        self.feed(markup)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.attributes.update(name for name, _ in attributes)

    def handle_data(self, text):
        self.texts.append(text)


@pytest.fixture
def browse(tmp_path):
    """Opens markup as a file, and returns its DOM and what it wrote to the console."""
    chromium = shutil.which("chromium")
    assert chromium, "chromium is missing: run ./dev test"

    def load(markup):
        page = tmp_path / "page.html"
        page.write_text(markup)
        flags = [
            "--headless",
            "--disable-gpu",
            "--disable-quic",
            "--no-first-run",
            "--disable-background-networking",
            "--disable-component-update",
            "--disable-sync",
            "--host-resolver-rules=MAP * ~NOTFOUND",
            f"--user-data-dir={tmp_path / 'profile'}",
            "--enable-logging=stderr",
            "--dump-dom",
            *(["--no-sandbox"] if os.geteuid() == 0 else []),
        ]
        done = subprocess.run(
            [chromium, *flags, page.as_uri()], capture_output=True, text=True, timeout=120
        )
        console = [line for line in done.stderr.splitlines() if ":CONSOLE" in line]
        return Document(done.stdout), console

    return load


@pytest.fixture
def reports(cli, tmp_path):
    items = service(HOSTILE, 4, pool="<script>", maxUnavailable=2)
    items += service("lone" + HOSTILE, 1, minAvailable=1)
    fleet, plan = write(tmp_path / "fleet.json", items), tmp_path / "plan.json"
    flags = "--now", NOW, "--deadline", "20h", "--out", plan
    return {
        "plan": cli("plan", "-f", fleet, *flags, "-o", "html", status=1).stdout,
        "run": cli("simulate", plan, "-f", fleet, "-o", "html", status=1).stdout,
    }


@pytest.mark.parametrize("kind", ["plan", "run"])
def test_report_is_quiet_self_contained_and_keeps_names_as_text(browse, reports, kind):
    document, console = browse(reports[kind])
    assert console == []
    assert "svg" in document.tags
    assert not document.tags & {"script", "img", "link", "iframe", "object"}
    assert not document.attributes & {"src", "href", "onerror"}
    assert "url(" not in reports[kind] and "@import" not in reports[kind]
    assert "<script>" in document.texts
    assert f"StatefulSet serving/{HOSTILE}" in document.texts
    assert any(text.startswith("deadline ") for text in document.texts)
    badge = next(i for i, text in enumerate(document.texts) if text in ("YES", "NO"))
    assert badge < document.texts.index("Timeline") < document.texts.index("Availability")
    assert "Fix:" in document.texts


def test_an_injected_script_is_blocked_and_detected(browse, reports):
    script = "<script>document.write('it' + ' ran')</script>"
    document, console = browse(reports["plan"].replace("<body>", "<body>" + script))
    assert "it ran" not in document.texts
    assert any("Content Security Policy" in line for line in console)
