"""Decides whether a task is solved. Nothing of a check reaches the workspace before the agent has ended."""

import functools
import json
import shutil
import subprocess
import sys
from pathlib import Path

from task import Task
from workspace import PATH, Workspace

PROBE = Path(__file__).resolve().parent / "probe.py"
CHECK_SECONDS = 60
READ_ONLY_OFFLINE = ("bwrap", "--ro-bind", "/", "/", "--dev", "/dev", "--unshare-all", "--die-with-parent")


@functools.cache
def confinement() -> tuple[str, ...]:
    """What to put before a command that runs a model's code. Empty where bubblewrap does not work."""
    if not shutil.which("bwrap", path=PATH):
        return ()
    trial = subprocess.run([*READ_ONLY_OFFLINE, "true"], env={"PATH": PATH}, capture_output=True, check=False)
    return READ_ONLY_OFFLINE if trial.returncode == 0 else ()


def find_fault(task: Task, workspace: Workspace, answer: str) -> str | None:
    """Why the task is not solved, in one line, or None if it is."""
    return find_damage(task, workspace.project) or run_check(task, workspace, answer)


def find_damage(task: Task, project: Path) -> str | None:
    for path, content in task.files.items():
        file = project / path
        if path not in task.may_change and not (file.is_file() and file.read_bytes() == content.encode()):
            return f"{path} should have been left alone"
    return None


def run_check(task: Task, workspace: Workspace, answer: str) -> str | None:
    try:
        probe = subprocess.run(
            [*confinement(), sys.executable, "-I", "-B", PROBE],
            input=json.dumps({"check": task.check, "files": task.files, "answer": answer}),
            cwd=workspace.project,
            env=workspace.environment,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
            text=True,
            errors="replace",
            timeout=CHECK_SECONDS,
            check=False,
        )
    except subprocess.TimeoutExpired:
        return f"the check did not end within {CHECK_SECONDS} s"
    if probe.returncode == 0:
        return None
    return probe.stderr.strip().rpartition("\n")[2] or f"the check ended with status {probe.returncode}"
