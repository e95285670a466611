"""The guides' commands print what the guides show, and the manual's links lead somewhere."""

import os
import re
import subprocess
import sys

import pytest
from conftest import ROOT

GUIDES = ROOT / "docs" / "guides"
NEEDS_AITER = "## From an overrun to its instruction"
END = "--- next ---"


def missing_line(shown, printed):
    """The first line that was not printed in its turn. `...` stands for anything."""
    rest = iter(printed.splitlines())
    for line in (line for line in shown.splitlines() if line.strip() != "..."):
        pattern = ".*".join(map(re.escape, line.split("...")))
        if not any(re.fullmatch(pattern, each) for each in rest):
            return line
    return None


def follow(attest, text):
    blocks = "".join(re.findall(r"```console\n(.*?)```", text, re.DOTALL))
    steps = re.split(r"^\$ ", blocks, flags=re.MULTILINE)[1:]
    assert len(steps) >= 3
    commands, outputs = zip(*(re.split(r"(?<!\\)\n", step, maxsplit=1) for step in steps), strict=True)
    (attest.folder / "docs").symlink_to(ROOT / "docs")
    script = "".join(f"{command}\nstatus=$?; echo '{END}'; (exit $status)\n" for command in commands)
    path = os.pathsep.join([str(attest.path.parent), os.path.dirname(sys.executable), os.environ["PATH"]])
    installed = {"PATH": path, "PYTHONPATH": str(attest.path.parent / "python"), "TMPDIR": str(attest.folder)}
    done = subprocess.run(
        ["bash", "-c", "exec 2>&1\n" + script],
        cwd=attest.folder,
        env=attest.environment | installed,
        stdout=subprocess.PIPE,
        text=True,
    )
    for command, shown, printed in zip(commands, outputs, done.stdout.split(END + "\n")[:-1], strict=True):
        assert missing_line(shown, printed) is None, f"$ {command}\n{printed}"


@pytest.mark.parametrize("guide", sorted(path.name for path in GUIDES.iterdir()))
def test_a_guide(hosting, guide):
    follow(hosting, (GUIDES / guide).read_text().split(NEEDS_AITER)[0])


def test_the_walk_through_aiters_overrun(attest, aiter_dir):
    (attest.folder / "hsa").symlink_to(aiter_dir)
    follow(attest, (GUIDES / "read-a-finding.md").read_text().split(NEEDS_AITER)[1])


def test_a_line_that_is_not_printed_is_noticed():
    assert missing_line("a ... c\n...\nd", "a b c\nx\nd") is None
    assert missing_line("d\na ... c", "a b c\nd") == "a ... c"


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading).lower().replace(" ", "-") for heading in headings}


def test_every_link_leads_somewhere():
    broken = []
    for page in (ROOT / "README.md", *(ROOT / "docs").rglob("*.md")):
        for file, anchor in re.findall(r"\]\((?!https?:)([^)#\s]*)#?([^)\s]*)\)", page.read_text()):
            target = page.parent / file if file else page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append(f"{page.name}: {file}#{anchor}")
    assert not broken
