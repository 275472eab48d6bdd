"""The loads. Each takes a new site and a size, and gives named readings."""

from __future__ import annotations

import json
import os
import shutil
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import median

import sample_answer
from site_under_test import Site
from turns import Call, Json, Reply

Readings = dict[str, float]

DONE = Reply("Done.")


def resume(site: Site, messages: int) -> Readings:
    """Far more than fits the window, so the next turn has to summarise first."""
    project = site.project()
    import_conversation(site, project, messages)
    shown = site.workspace(project, "LAST", "--resume", "latest")
    turn = site.turn(project, [DONE], "--resume", "latest")
    return {
        "Resume to last message shown, ms": shown.seconds * 1000,
        "Peak memory of the workspace, MB": shown.peak_mb,
        "Resume and one turn, headless, ms": turn.seconds * 1000,
    }


def rounds(site: Site, count: int) -> Readings:
    """Every request holds all the rounds before it, so the work is the bytes that are sent."""
    project = site.project()
    cost = site.turn(project, [*_commands(count), DONE])
    started = time.monotonic()
    site.run(project, site.program, "rewind", "--yes")
    rewinding = time.monotonic() - started
    assert not site.run(project, "git", "status", "--porcelain")
    return {
        "Requests sent, MB": cost.sent_mb,
        "CPU, s": cost.cpu_seconds,
        "Peak memory, MB": cost.peak_mb,
        "Rewinding them all, ms": rewinding * 1000,
    }


def files(site: Site, count: int) -> Readings:
    project = site.project()
    for number in range(count):
        path = project / f"d{number // 1000}" / f"d{number // 20}" / f"{number}.py"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f"VALUE = {number}\n")
    site.run(project, "git", "add", "--all")
    identity = ["-c", "user.name=bench", "-c", "user.email=bench@example.com", "-c", "gc.auto=0"]
    site.run(project, "git", *identity, "commit", "--quiet", "--message", "Start")
    site.run(project, "git", "gc", "--quiet")
    opened, turns = [], []
    for _ in range(5):
        os.sync()  # or the disk is still busy with the new files
        opened.append(site.workspace(project, "Describe a task"))
        turns.append(site.turn(project, [*_commands(1), DONE]))
        shutil.rmtree(site.home / ".local" / "share" / "belay")
    return {
        "First frame, ms": median(cost.seconds for cost in opened) * 1000,
        "Peak memory of the workspace, MB": median(cost.peak_mb for cost in opened),
        "First snapshot and one command, s": median(cost.seconds for cost in turns),
        "Peak memory of that turn, MB": median(cost.peak_mb for cost in turns),
    }


def instances(site: Site, count: int) -> Readings:
    """All at once on one new home, each with a project of its own and 100 rounds."""
    projects = [site.project(f"project{number}") for number in range(count)]
    with ThreadPoolExecutor(count) as pool:
        costs = list(pool.map(lambda project: site.turn(project, [*_commands(100), DONE]), projects))
    listed = site.run(projects[0], site.program, "conversations", "list", "--all", "--json")
    assert len(json.loads(listed)) == count
    return {
        "Until the last has finished, s": max(cost.seconds for cost in costs),
        "Peak memory of all, MB": sum(cost.peak_mb for cost in costs),
    }


def import_conversation(site: Site, project: Path, messages: int) -> str:
    """Stores a conversation that ends in the word LAST, and returns its id."""
    file = site.home / "conversation.json"
    entries = [entry for turn in range(messages // 4) for entry in _turn(turn)]
    entries.append({"type": "answer", "text": "\n\nLAST"})
    file.write_text(json.dumps({"format": "belay-conversation", "version": 1, "title": "Long", "entries": entries}))
    return site.run(project, site.program, "conversations", "import", file).strip()


def _commands(count: int) -> Iterator[Reply]:
    for number in range(count):
        yield Reply(calls=[Call("run_command", {"command": f"echo {number} | tee file{number % 20}"})])


_ANSWER = sample_answer.markdown(1)


def _turn(number: int) -> list[Json]:
    call = {"id": f"call{number}", "name": "read_file", "arguments": {"path": f"{number}.py"}}
    result = {"id": f"call{number}", "ok": True, "output": f"1\tVALUE = {number}\n" * 20, "truncated": None}
    return [
        {"type": "prompt", "text": f"What does {number}.py hold?", "mark": 0},
        {"type": "reply", "reply": {"text": "", "calls": [call]}, "usage": None},
        {"type": "result", "result": result, "summary": "20 lines"},
        {"type": "reply", "reply": {"text": _ANSWER, "calls": []}, "usage": None},
    ]
