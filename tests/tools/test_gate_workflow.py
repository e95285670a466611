"""tools/templates/route-gate.yml. Its own steps run here, with the built-in engine in the place of AITER."""

import json
import os
import shutil
import subprocess
import tarfile
import tempfile
from pathlib import Path

import pytest
from workflows import TEMPLATES, lint, load, run_step

WORKFLOW = load("route-gate.yml")
JOBS = WORKFLOW["jobs"]
SPACE = {"format": "attest-route-space", "version": 1, "blocks": [{"lengths": [4], "head_size": [16]}]}
KNOWN = {"format": "attest-known", "version": 2, "causes": []}
FAULTY = "builtin:fault=default-scale"
FORGERY = "x\n```\n## Approvals: 0\r::error::forged\u2028##[error]forged <!-- \u202e\x1b[2K"

# For aiter:DIR it runs DIR/code.sh, as attest runs a checkout's code, and takes the engine that DIR/engine names.
ATTEST = """#!/bin/bash
arguments=()
for each in "$@"; do
  if [[ $each == aiter:* ]]; then
    if [ -f "${each#aiter:}/code.sh" ]; then . "${each#aiter:}/code.sh"; fi
    each=$(cat "${each#aiter:}/engine")
  fi
  arguments+=("$each")
done
exec real-attest "${arguments[@]}" --jobs 1
"""

needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="the job changes its user, as root can in its container")


@pytest.fixture
def workspace():
    """Unlike pytest's folders, it can be read by the user `nobody`."""
    with tempfile.TemporaryDirectory() as name:
        os.chmod(name, 0o755)
        yield Path(name)


def approvals(*entries):
    return {"format": "attest-approvals", "version": 1, "approvals": list(entries)}


def git(folder, *arguments):
    identity = ("-c", "user.name=test", "-c", "user.email=test@example.invalid")
    return subprocess.check_output(["git", "-C", folder, *identity, *arguments], text=True).strip()


def commit(folder, files):
    for name, content in files.items():
        path = folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, Path):
            path.symlink_to(content)
        else:
            path.write_text(content if isinstance(content, str) else json.dumps(content))
    git(folder, "add", ".")
    git(folder, "commit", "-q", "--allow-empty", "-m", "Change")


def check_out(workspace, base=None, head=None):
    git(workspace, "init", "-q", "-b", "main", "base")
    commit(workspace / "base", {"engine": "builtin", "attest/space.json": SPACE, **(base or {})})
    if head is not None:
        git(workspace, "clone", "-q", "base", "head")
        commit(workspace / "head", head)


def list_exceptions(workspace, base, head):
    check_out(workspace, base, head)
    return run_step(JOBS["exceptions"], "List what the pull request excuses", workspace)


def prepare(attest, workspace):
    programs, known = workspace / "installed/bin", workspace / "installed/share/attest/known"
    for folder in (programs, known):
        folder.mkdir(parents=True)
    shutil.copy(attest.path, programs / "real-attest")
    (programs / "attest").write_text(ATTEST)
    (programs / "attest").chmod(0o755)
    (known / "aiter.json").write_text(json.dumps(KNOWN))
    for name in ("Confine attest", "Choose the gate's files"):
        step = run_step(JOBS["diff"], name, workspace)
        assert step.status == 0, step.log


def compare(attest, workspace, head, base=None, **variables):
    check_out(workspace, base, head)
    prepare(attest, workspace)
    variables = {"ARCH": "gfx942", "IS_REFACTOR": "false"} | variables
    return run_step(JOBS["diff"], "Compare the routing", workspace, **variables)


def test_it_passes_actionlint():
    lint("route-gate.yml")


def test_no_token_is_left_where_the_pull_requests_code_runs():
    assert set(WORKFLOW[True]) == {"pull_request", "push"}  # YAML reads the key `on` as true
    assert WORKFLOW["permissions"] == {"contents": "read"}
    assert "permissions" not in JOBS["diff"]
    assert "secrets." not in (TEMPLATES / "route-gate.yml").read_text()
    assert "github.token" not in json.dumps([JOBS["exceptions"], JOBS["diff"], WORKFLOW.get("env")])
    for step in (step for job in JOBS.values() for step in job["steps"]):
        assert "${{" not in step.get("run", "")
        if step.get("uses", "").startswith("actions/checkout"):
            assert step["with"]["persist-credentials"] is False


def test_only_a_push_to_the_default_branch_saves_a_cache_and_never_after_the_comparison():
    steps = JOBS["diff"]["steps"]
    caches = [step for step in steps if step.get("uses", "").startswith("actions/cache")]
    saves = [step for step in caches if not step["uses"].startswith("actions/cache/restore@")]
    assert [step["with"]["path"] for step in saves] == ["installed", "work/cache"]
    assert all(step["if"].startswith("env.SAVES == 'true' && ") for step in saves)
    assert JOBS["diff"]["env"]["SAVES"].startswith("${{ github.event_name == 'push' && ")
    assert steps.index(caches[-1]) < [step.get("id") for step in steps].index("compare")


@pytest.mark.parametrize(("event", "revision"), [("pull_request", "HEAD^"), ("push", "HEAD")])
def test_the_base_is_what_the_pull_request_was_merged_into(workspace, event, revision):
    check_out(workspace, head={})
    step = run_step(JOBS["exceptions"], "Find the base", workspace, GITHUB_EVENT_NAME=event)
    assert step.outputs == {"commit": git(workspace / "head", "rev-parse", revision)}


def test_added_and_widened_approvals_are_listed_and_kept_ones_are_counted(workspace):
    kept, narrow = {"kernel": "a", "reason": "Kept."}, {"change": "lost", "when": {"Sq": 1}, "reason": "Decode."}
    wide = {"change": "lost", "reason": "Decode."}
    step = list_exceptions(workspace, *({"route-approvals.json": approvals(kept, each)} for each in (narrow, wide)))
    assert (step.status, step.outputs) == (0, {"added": "1"})
    assert step.summary.startswith("## Approvals: 1 added by this pull request, 1 kept from its base\n")
    assert '- "when": {"Sq": 1}\n\n+ "change": "lost"\n+ "reason": "Decode."\n```' in step.summary
    assert "Kept." not in step.summary
    assert step.log.startswith("::warning file=route-approvals.json::")


def test_a_pull_request_that_excuses_nothing_gets_no_warning(workspace):
    step = list_exceptions(workspace, {}, {"engine": FAULTY})
    assert (step.status, step.outputs, step.log) == (0, {"added": "0"}, "")


def test_changes_to_known_causes_and_the_space_are_listed(workspace):
    known = KNOWN | {"causes": [{"id": "all", "kernels": ".", "example": {"case": "x" * 9999}}]}
    step = list_exceptions(workspace, {}, {"attest/known.json": known, "attest/space.json": SPACE | {"blocks": []}})
    assert '+ "kernels": "."' in step.summary
    assert '- "lengths": [4]' in step.summary
    assert len(step.summary) < 1000


def test_an_approval_cannot_forge_markdown_or_a_workflow_command(workspace):
    step = list_exceptions(workspace, {}, {"route-approvals.json": approvals({FORGERY: FORGERY}, FORGERY)})
    body = step.summary.split("```diff\n")[1].splitlines()
    assert [line[:3] for line in body] == ['+ "', "", '+ "', "```"]
    assert all(line.isascii() and line.isprintable() for line in body)
    assert "forged" not in step.log


@pytest.mark.parametrize(
    ("content", "complaint"),
    [
        (FORGERY, "is not a JSON object"),
        (Path("engine"), "is not a JSON object"),
        (approvals({"reason": "x" * 2**20}), "too long to show"),
    ],
    ids=["text", "link", "long"],
)
def test_approvals_that_cannot_be_shown_fail(workspace, content, complaint):
    step = list_exceptions(workspace, {}, {"route-approvals.json": content})
    assert (step.status, complaint in step.log, "forged" in step.log) == (1, True, False)


@needs_root
def test_an_unchanged_checkout_passes(attest, workspace):
    step = compare(attest, workspace, {})
    assert (step.status, step.outputs) == (0, {"status": "0"}), step.log
    assert step.summary.startswith("## Routing: no changes")


@needs_root
def test_a_regression_blocks_though_the_pull_request_edits_the_space_and_the_known_file(attest, workspace):
    space = SPACE | {"blocks": [{"lengths": [4], "head_size": [16], "scale": [1]}]}
    step = compare(attest, workspace, {"engine": FAULTY, "attest/space.json": space, "attest/known.json": "broken"})
    assert (step.status, step.outputs) == (1, {"status": "1"}), step.log
    assert "regression" in step.summary
    assert json.loads((workspace / "files/space.json").read_text()) == SPACE
    with tarfile.open(workspace / "results/gate.tar") as archive:
        assert "gate/report.json" in archive.getnames()


@needs_root
def test_the_pull_requests_approvals_apply(attest, workspace):
    approved = approvals({"verdict": "regression", "reason": "On purpose."})
    step = compare(attest, workspace, {"engine": FAULTY, "route-approvals.json": approved})
    assert (step.status, "regression, approved" in step.summary) == (0, True), step.log


@needs_root
def test_the_label_refactor_expects_identical_routes(attest, workspace):
    step = compare(attest, workspace, {"code.sh": 'echo "$@"'}, IS_REFACTOR="true")
    assert "--expect-identical" in step.log


@needs_root
def test_work_that_was_not_done_fails(attest, workspace):
    step = compare(attest, workspace, {}, ARCH="gfx1250")
    assert (step.status, step.outputs) == (3, {"status": "3"}), step.log


@needs_root
def test_the_pull_requests_code_can_write_only_to_its_own_folder(attest, workspace):
    targets = ["base/engine", "installed/bin/attest", "files/space.json", "confined", ".output", ".summary", "new"]
    code = f"""
        for target in {" ".join(targets)} "$ATTEST_CACHE/module"; do touch "$target" && echo "wrote $target"; done
        env
        echo ::error::forged
    """
    step = compare(attest, workspace, {"code.sh": code}, MOCK_TOKEN="mock-token")
    lines = step.log.splitlines()
    assert [line for line in lines if line.startswith("wrote")] == [f"wrote {workspace}/work/cache/module"]
    assert f"ATTEST_PYTHON={workspace}/venv/bin/python" in lines
    assert "mock-token" not in step.log
    assert "GITHUB_OUTPUT" not in step.log
    resume = lines[0].removeprefix("::stop-commands::")
    assert (lines[-1], step.log.count(resume), "::error::forged" in lines) == (f"::{resume}::", 2, True)


@needs_root
def test_a_report_that_is_a_link_gives_away_no_file(attest, workspace):
    (workspace / "private").write_text("mock-token")
    (workspace / "private").chmod(0o600)
    step = compare(attest, workspace, {"code.sh": "mkdir work/gate; ln -s ../../private work/gate/report.md; exit 2"})
    assert (step.status, step.summary) == (2, "## Routing: attest ended with status 2 and no report\n")
    assert not any(b"mock-token" in path.read_bytes() for path in (workspace / "results").iterdir())


@needs_root
def test_a_push_fills_the_cache_from_the_default_branch(attest, workspace):
    check_out(workspace, {"code.sh": 'touch "$ATTEST_CACHE/module"'})
    prepare(attest, workspace)
    step = run_step(JOBS["diff"], "Compile the default branch", workspace)
    assert step.outputs == {"status": "0"}, step.log
    assert (workspace / "work/cache/module").exists()


@pytest.mark.parametrize(
    ("status", "results", "passes"),
    [
        ("0", "success success", True),
        ("1", "success failure", False),
        ("3", "success failure", False),
        ("3", "success success", False),
        ("", "success success", False),
        ("", "failure skipped", False),
        ("0", "success cancelled", False),
    ],
)
def test_only_a_finished_and_clean_gate_is_green(workspace, status, results, passes):
    assert JOBS["verdict"]["if"] == "always()"
    step = run_step(JOBS["verdict"], "Give the verdict", workspace, STATUS=status, RESULTS=results)
    assert (step.status == 0) == passes
