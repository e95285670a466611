"""Known findings, requirements, guidance and reports."""

import html.parser
import json
import re
import shutil
import subprocess
from xml.etree import ElementTree

import pytest
from campaigns import FAULTY, state
from conftest import ROOT

SAMPLES = ROOT / "tests" / "samples"
HOSTILE = '<script>alert(1)</script> `x` | "]]> &amp; @everyone\n# heading \x1b[31m'


def test_a_finding_becomes_a_golden_bundle(attest):
    attest("fuzz", *FAULTY, "--cases", 500, "--max-findings", 1, "--out", "run", status=1)
    attest("bundle", "generate", "run/findings", "--out", "golden")
    attest("check", "golden", *FAULTY[:2], status=1)
    attest("check", "golden")


def test_what_was_required_and_not_judged_gives_status_3(attest, tmp_path):
    require = ("--require", SAMPLES / "require-v1.json")
    attest("fuzz", "--cases", 60, "--out", "all", *require)
    report = attest.json(
        "fuzz", "--cases", 2, "--kernel", "fp16", "--arch", "gfx950", "--out", "few", *require, status=3
    )
    assert {"the architecture was gfx950, not gfx942", "no kernel of the campaign matches bf16"} < set(report["unmet"])
    assert any(line.startswith("feature paged has") for line in report["unmet"])


def test_guidance_keeps_a_corpus_and_its_findings_replay(attest, tmp_path):
    shutil.copy(SAMPLES / "corpus-v1.json", tmp_path / "corpus.json")
    before = json.loads((tmp_path / "corpus.json").read_text())["kernels"]["builtin/fwd_bf16"]
    guided = attest.json("fuzz", *FAULTY, "--cases", 30, "--corpus", "corpus.json", "--out", "guided", status=1)
    after = json.loads((tmp_path / "corpus.json").read_text())["kernels"]["builtin/fwd_bf16"]
    assert after[: len(before)] == before
    assert len(after) > len(before)
    attest("check", guided["findings"][0]["case"], *FAULTY[:2], status=1)

    attest("fuzz", *FAULTY, "--cases", 30, "--no-guidance", "--out", "plain", status=1)
    assert state(tmp_path / "plain")[0]["features"] != state(tmp_path / "guided")[0]["features"]


@pytest.fixture
def stored(tmp_path):
    """A copy of a version 1 campaign."""
    return shutil.copytree(SAMPLES / "campaign-v1", tmp_path / "stored")


def test_a_version_1_campaign_is_reported_resumed_and_known(attest, stored):
    report = attest.json("report", stored, status=1)
    assert report["findings"][0]["kind"] == "wrong-mask"
    assert "| `builtin/fwd_bf16` |" in attest("report", stored, "--kernels", status=1).stdout
    assert int(ElementTree.parse(stored / "junit.xml").getroot().find(".//testsuite").get("failures")) == len(
        report["findings"]
    )

    assert attest.json("fuzz", "--cases", 3, "--known", stored / "known.json", "--out", "later")["fixed"]
    resumed = attest.json("fuzz", *FAULTY, "--cases", 40, "--resume", "--out", stored, status=1)
    assert sum(resumed["counts"].values()) == 40


class Page(html.parser.HTMLParser):
    def __init__(self, source):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(source)

    def handle_starttag(self, tag, attrs):
        self.tags.append(tag)

    def handle_data(self, data):
        self.text += data


def test_hostile_text_stays_text_in_every_report(attest, stored):
    campaign = json.loads((stored / "campaign.json").read_text())
    campaign["findings"][0].update(kernel=HOSTILE, summary=HOSTILE, detail=HOSTILE, note=HOSTILE)
    campaign["findings"][0]["pictures"][0].update(caption=HOSTILE, rows=[HOSTILE])
    campaign["kernels"][HOSTILE] = campaign["kernels"]["builtin/fwd_bf16"]
    campaign["declines"][HOSTILE] = {"cases": 1, "first_case": 0, "example": HOSTILE}
    campaign["settings"]["engine"] = HOSTILE
    (stored / "campaign.json").write_text(json.dumps(campaign))
    assert "\x1b" not in attest("report", stored, status=1).stdout

    browser = ["chromium", "--headless", "--no-sandbox", "--disable-gpu", "--disable-background-networking"]
    browser += ["--host-resolver-rules=MAP * ~NOTFOUND", f"--user-data-dir={stored / 'profile'}", "--dump-dom"]
    shown = subprocess.run([*browser, (stored / "report.html").as_uri()], capture_output=True, text=True, check=True)
    page = Page(shown.stdout)
    assert "script" not in page.tags
    assert page.tags.count("svg") >= 3
    assert page.text.count("<script>alert(1)</script>") >= 6
    assert page.text.index("New findings") < page.text.index("Kernels") < page.text.index("Declines")

    assert ElementTree.parse(stored / "junit.xml").find(".//testcase").get("classname").startswith("<script>")
    outside_code = re.sub(r"<code>[^<`|\n]*</code>", "", (stored / "report.md").read_text())
    assert not re.search("script|everyone|heading", outside_code)
