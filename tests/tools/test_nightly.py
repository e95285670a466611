"""Known findings, requirements, guidance and reports."""

import html.parser
import json
import re
import shutil
import subprocess
from xml.etree import ElementTree

import pytest
from benchmarks.report import multiply_findings
from campaigns import FAULTY, state
from conftest import ROOT, program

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


@pytest.mark.parametrize("rare", [2, 15])
def test_guidance_solves_for_a_length_and_for_a_product_that_chance_misses(attest, rare):
    # Guidance depends on timing, and takes from a hundred to several hundred cases for the product.
    flags = "--engine", f"builtin:rare={rare}", "--kernel", "bf16", "--cases", 2000, "--max-findings", 1, "--jobs", 1
    attest("fuzz", *flags, "--out", "blind")
    (finding,) = attest.json("fuzz", *flags, "--guidance", "--out", "guided", status=1)["findings"]
    attest("check", finding["case"], *flags[:2], status=1)
    attest("check", finding["case"])


@pytest.mark.parametrize("corpus", ["corpus-v1.json", "corpus-v2.json"])
def test_guidance_keeps_a_corpus_and_its_findings_replay(attest, tmp_path, corpus):
    shutil.copy(SAMPLES / corpus, tmp_path / "corpus.json")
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
    def __init__(self, text):
        super().__init__()
        self.tags, self.texts, self.unfolded, self.unfolded_text = [], [], 0, ""
        self.folds = []  # whether each enclosing <details> is open
        self.feed(text)
        self.text = "".join(self.texts)

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.unfolded += all(self.folds)
        if tag == "details":
            self.folds.append("open" in dict(attributes))

    def handle_endtag(self, tag):
        if tag == "details":
            self.folds.pop()

    def handle_data(self, data):
        self.texts.append(data)
        self.unfolded_text += data if all(self.folds) else ""


def in_browser(folder):
    browser = [program("chromium"), "--headless", "--no-sandbox", "--disable-gpu", "--disable-background-networking"]
    browser += ["--host-resolver-rules=MAP * ~NOTFOUND", f"--user-data-dir={folder / 'profile'}", "--dump-dom"]
    shown = subprocess.run([*browser, (folder / "report.html").as_uri()], capture_output=True, text=True, check=True)
    return Page(shown.stdout)


def test_a_page_with_10000_findings_lists_them_all_and_lays_out_few(attest, tmp_path):
    attest("fuzz", *FAULTY, "--cases", 500, "--max-findings", 1, "--out", "run", status=1)
    multiply_findings(tmp_path / "run", 10_000)
    attest("report", "run", status=1)
    assert (tmp_path / "run/report.html").stat().st_size < 8 << 20
    page = in_browser(tmp_path / "run")
    assert len(set(re.findall(r"findings/copy-(\d+)\.json", page.text))) == 10_000
    assert page.unfolded < 2000 < len(page.tags) / 20


def test_known_findings_are_folded_below_the_new_ones(attest, tmp_path):
    attest("fuzz", *FAULTY, "--cases", 60, "--out", "first", status=1)
    both = "--engine", "builtin:fault=window-off-by-one+stats-in-base-2"
    attest("fuzz", *both, "--cases", 60, "--known", "first/known.json", "--out", "run", status=1)
    attest("report", "run", status=1)
    assert re.search(r"New findings.*<details><summary>\d known", (tmp_path / "run/report.md").read_text(), re.DOTALL)
    page = in_browser(tmp_path / "run")
    assert "window-e5a96e97" in page.text and "window-e5a96e97" not in page.unfolded_text
    assert re.search(
        r"New findings.* in builtin/.*, if stats.*trigger.*attest check.*Known", page.unfolded_text, re.DOTALL
    )


def test_a_long_campaign_says_how_much_time_is_left(attest):
    progress = attest("fuzz", "--time", "12s", "--jobs", 1, "--out", "run").stderr
    assert re.search(r"^1\d s, about \d s left: 0 new findings; \d+ pass", progress, re.MULTILINE)


def test_hostile_text_stays_text_in_every_report(attest, stored):
    campaign = json.loads((stored / "campaign.json").read_text())
    campaign["findings"][0].update(kernel=HOSTILE, summary=HOSTILE, detail=HOSTILE, note=HOSTILE)
    campaign["findings"][0]["pictures"][0].update(caption=HOSTILE, rows=[HOSTILE])
    campaign["kernels"][HOSTILE] = campaign["kernels"]["builtin/fwd_bf16"]
    campaign["declines"][HOSTILE] = {"cases": 1, "first_case": 0, "example": HOSTILE}
    campaign["settings"]["engine"] = HOSTILE
    (stored / "campaign.json").write_text(json.dumps(campaign))
    assert "\x1b" not in attest("report", stored, status=1).stdout

    page = in_browser(stored)
    assert "script" not in page.tags
    assert page.tags.count("svg") >= 3
    assert page.text.count("<script>alert(1)</script>") >= 6
    assert page.text.index("New findings") < page.text.index("Kernels") < page.text.index("Declines")

    assert ElementTree.parse(stored / "junit.xml").find(".//testcase").get("classname").startswith("<script>")
    outside_code = re.sub(r"<code>[^<`|\n]*</code>", "", (stored / "report.md").read_text())
    assert not re.search("script|everyone|heading", outside_code)
