"""The writer of predictions, with the real Belay, a scripted model, and swebench's own loaders."""

import json
import os
import subprocess
import sys
import threading
from pathlib import Path

import pytest
from datasets import Dataset
from swebench.harness.run_evaluation import GIT_APPLY_CMDS
from swebench.harness.utils import get_predictions_from_file

import predict
from predictions import RunError
from scripted_model import ScriptedModel
from turns import Call, Reply

GIT = "git -c user.name=User -c user.email=user@example.com"
BASE = r"""
printf 'one\n' >a.txt; printf 'gone\n' >gone.txt; printf 'a\r\nb\r\n' >dos.txt; printf 'caf\351\n' >latin.txt
printf '*.log\n' >.gitignore; printf 'old\n' >tracked.log; printf '\0\1' >old.bin; printf 'x\n' >tool
"""
DONE = Reply("Done.")


def sh(command, cwd):
    return subprocess.check_output(["bash", "-ec", command], cwd=cwd, text=True).strip()


def shell(command):
    return Reply(calls=[Call("run_command", {"command": command})])


class Stall:
    """Answers very slowly once a request has `text` in it."""

    def __init__(self, text):
        self.text, self.reached = text, threading.Event()

    def __call__(self, request):
        if self.text in request.body:
            self.reached.set()
            return Reply("Slow." * 1000, pace=1)


class Bench:
    """A repository whose history goes on past the base commit, and a dataset of three instances at that commit."""

    def __init__(self, root):
        self.root, self.repo, self.dataset, self.out = root, root / "repos/o/n", root / "data.jsonl", root / "out"
        self.repo.mkdir(parents=True)
        self.base = sh(f"git init -q; {BASE} git add -f .; {GIT} commit -qm Base; git rev-parse HEAD", self.repo)
        sh(f"echo ANSWER >a.txt; {GIT} commit -qam ANSWER; git tag ANSWER", self.repo)
        answers = dict.fromkeys(("patch", "test_patch", "hints_text", "FAIL_TO_PASS", "PASS_TO_PASS"), "ANSWER")
        common = {"repo": "o/n", "base_commit": self.base} | answers
        self.instances = [{"instance_id": n, "problem_statement": f"Issue {n}: $(x) 'é'"} | common for n in "abc"]
        self.save()

    def save(self):
        self.dataset.write_text("".join(json.dumps(instance) + "\n" for instance in self.instances))

    def arguments(self, *options, url=None, profile=None, config="", flags=()):
        profile = profile or "type = 'openai'\nmodel = 'm'"
        if url:
            # Each run's server has another port, and a resumed run must have the same config.
            os.environ["OPENAI_BASE_URL"] = url
            options += ("--env", "OPENAI_BASE_URL")
        (self.root / "config.toml").write_text(f"provider = 'p'\n{config}\n[providers.p]\n{profile}\n")
        paths = [os.environ["BELAY"], self.dataset, self.out, "--repos", self.root / "repos"]
        return [*map(str, paths), "--config", str(self.root / "config.toml"), *options, "--", *flags]

    def run(self, script, *options, **settings):
        with ScriptedModel(script) as self.model:
            return predict.main(self.arguments(*options, url=self.model.url, **settings))

    def run_mock(self, steps, *options):
        (script := self.root / "script.json").write_text(json.dumps(steps))
        return predict.main(self.arguments(*options, profile=f"type = 'mock'\nmodel = '{script}'"))

    def predictions(self):
        return get_predictions_from_file(str(self.out / "predictions.jsonl"), str(self.dataset), "test")

    def tree_after(self, command):
        """The tree that `command` makes of the base commit."""
        clone = sh("mktemp -d", self.root)
        start = f"git clone -q {self.repo} .; git checkout -q {self.base}"
        return sh(f"{start}; {command}; git add -Af; git write-tree", clone)

    def patched_tree(self):
        """Applies the only prediction as swebench's grader does at its first, strictest try."""
        (prediction,) = self.predictions()
        (patch := self.root / "patch.diff").write_text(prediction["model_patch"])
        return self.tree_after(f"{GIT_APPLY_CMDS[0]} {patch}")


@pytest.fixture
def bench(tmp_path):
    return Bench(tmp_path)


@pytest.mark.parametrize(
    "change",
    [
        (
            r"printf two >a.txt; rm gone.txt; mkdir d; printf new >'d/é b'; : >empty; chmod +x tool; ln -s a.txt link; "
            r"printf '\0\377' >old.bin; printf '\0\2' >new.bin; printf 'a\r\nc\r\n' >dos.txt; echo new >tracked.log"
        ),
        r"printf 'th\351\n' >latin.txt; echo two >a.txt",
    ],
)
def test_a_patch_makes_what_the_agent_made(bench, change):
    Path("~/.gitconfig").expanduser().write_text("[diff]\nnoprefix = true\n[color]\nui = always\n")
    assert bench.run([shell(f"{change}; touch ignored.log"), DONE], "--only", "a") == 0
    assert bench.patched_tree() == bench.tree_after(change)


def test_commits_and_inner_repositories_are_in_the_patch(bench):
    # A hook commits, as `.git` is read-only in the sandbox.
    hook = f"git add a.txt && {GIT} commit -qm Mine && git init -q inner && echo committed >inner/b"
    config = f"[[hooks]]\nevent = 'post-tool'\ncommand = '{hook}'"
    assert bench.run([shell("echo two >a.txt"), DONE], "--only", "a", config=config) == 0
    assert bench.patched_tree() == bench.tree_after("echo two >a.txt; mkdir inner; echo committed >inner/b")


@pytest.mark.parametrize("form", ["jsonl", "parquet"])
def test_the_agent_sees_the_issue_and_no_answer(bench, monkeypatch, form):
    if form == "parquet":
        bench.dataset.unlink()
        bench.dataset = bench.root / "data.parquet"
        Dataset.from_list(bench.instances).to_parquet(bench.dataset)
    monkeypatch.setenv("UNRELATED", "ANSWER")
    (bench.root / "control").write_text("READABLE")
    files = f"{bench.dataset} {bench.repo}/a.txt {bench.root}/control {predict.HF_DATASETS_CACHE}"
    look = f"git log --all; git cat-file --batch-all-objects --batch | grep -a ANS; grep -raoh '[AR][NE][A-Z]*' {files}"
    assert bench.run([shell(f"{look}; echo $UNRELATED"), DONE], "--only", "b") == 0
    messages = bench.model.turn_requests[-1].json["messages"]
    assert messages[1]["content"].endswith("\n\nIssue b: $(x) 'é'")
    assert bench.base in messages[-1]["content"] and "READABLE" in messages[-1]["content"]
    assert "ANSWER" not in json.dumps(messages)
    assert bench.predictions()[0]["model_patch"] == ""


def test_the_work_of_an_agent_that_failed_stands(bench):
    edit = {"calls": [{"name": "run_command", "arguments": {"command": "echo two >a.txt"}}]}
    assert bench.run_mock([edit, {"error": {"kind": "refusal", "message": "No."}}], "--only", "a") == 0
    assert bench.patched_tree() == bench.tree_after("echo two >a.txt")
    assert bench.predictions()[0]["belay"]["error_kind"] == "refusal"


def test_the_work_of_an_agent_that_timed_out_stands(bench, monkeypatch):
    stall, wait = Stall(b"tool_call_id"), subprocess.Popen.wait

    def time_out_when_stalled(process, timeout=None):
        return wait(process, 0 if timeout == 777 and stall.reached.wait(300) else timeout)

    monkeypatch.setattr(subprocess.Popen, "wait", time_out_when_stalled)
    with ScriptedModel([shell("echo two >a.txt")], aside=stall) as model:
        profile = f"type = 'openai'\nmodel = 'm'\nbase_url = '{model.url}'\nprices.m = {{ input = 1, output = 1 }}"
        assert predict.main(bench.arguments("--only", "a", "--timeout", "777", profile=profile)) == 0
    assert bench.patched_tree() == bench.tree_after("echo two >a.txt")
    outcome = bench.predictions()[0]["belay"]
    assert outcome["reason"] == "timed_out" and outcome["cost"] > 0


def test_an_instance_without_a_fair_try_is_left_for_the_next_run(bench, capsys):
    bench.instances[0]["base_commit"] = "1" * 40
    bench.save()
    assert bench.run([DONE]) == 1
    errors = capsys.readouterr().err
    assert "a: no prediction: git failed" in errors and "the script is spent" in errors
    bench.instances[0]["base_commit"] = bench.base
    bench.save()
    assert bench.run([DONE, DONE]) == 0
    assert [prediction["instance_id"] for prediction in bench.predictions()] == ["b", "a", "c"]


def test_a_killed_run_goes_on_without_losing_or_repeating_any(bench):
    stall = Stall(b"Issue b")
    with ScriptedModel([shell("echo first >a.txt"), DONE], aside=stall) as model:
        writer = subprocess.Popen([sys.executable, predict.__file__, *bench.arguments(url=model.url)])
        try:
            assert stall.reached.wait(300)
            with pytest.raises(RunError, match="another run"):
                bench.run([])
        finally:
            writer.kill()
            writer.wait()

    with pytest.raises(RunError, match="other settings"):
        bench.run([], flags=["--model", "another"])
    with pytest.raises(RunError, match="other settings"):
        bench.run([], config="model = 'another'")
    assert bench.run([DONE, DONE]) == 0
    found = [(p["instance_id"], p["model_name_or_path"], "+first" in p["model_patch"]) for p in bench.predictions()]
    assert found == [("a", "belay", True), ("b", "belay", False), ("c", "belay", False)]


def test_bad_input_stops_the_run(bench):
    with pytest.raises(RunError, match="Bad key"):
        bench.run_mock([{"error": {"kind": "auth", "message": "Bad key."}}])
    with pytest.raises(RunError, match="--bogus"):
        bench.run([], flags=["--bogus"])
    with pytest.raises(RunError, match="IDs not found"):
        bench.run([], "--only", "z")
    bench.instances[2]["instance_id"] = "../c"
    bench.save()
    with pytest.raises(RunError, match="bad instance_id"):
        bench.run([])
    assert not (bench.out / "predictions.jsonl").exists()
