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
from site_under_test import Site, joint_peak_mb
from turns import Call, Json, Reply

Readings = dict[str, float]

DONE = Reply("Done.")


def resume(site: Site, turns: int) -> Readings:
    """The larger sizes are far more than fits the window, so the next turn has to summarise first."""
    project = site.project()
    import_conversation(site, project, turns * 4)
    shown = [site.workspace(project, "LAST", "--resume", "latest") for _ in range(9)]
    turn = site.turn(project, [DONE], "--resume", "latest")
    return {
        "Resume to the last message shown, ms": median(cost.seconds for cost in shown) * 1000,
        "Peak memory of window and host, MB": median(cost.peak_mb for cost in shown),
        "Resume and one turn, headless, ms": turn.seconds * 1000,
    }


def rounds(site: Site, count: int) -> Readings:
    """Every request holds all the rounds before it, and the CPU time includes that of the commands."""
    project = site.project()
    cost = site.turn(project, [*_commands(count), DONE])
    rewinding = _seconds(site, project, site.program, "rewind", "--yes")
    assert not site.run(project, "git", "status", "--porcelain")
    return {
        "Requests sent, MB": cost.sent_mb,
        "CPU, s": cost.cpu_seconds,
        "Peak memory, MB": cost.peak_mb,
        "Rewinding them all, ms": rewinding * 1000,
    }


def files(site: Site, count: int) -> Readings:
    """A command's cost is the time from one request to the next, so it includes the shell and both scans."""
    project = _repository(site, count)
    opened, turns, statuses = [], [], []
    for _ in range(3):
        os.sync()  # or the disk is still busy with the new files
        opened.append(site.workspace(project, "Describe a task"))
        turns.append(site.turn(project, [*_commands(31), DONE]))
        statuses.append(_seconds(site, project, "git", "status", "--porcelain"))
        site.run(project, "git", "clean", "--force", "--quiet")
        shutil.rmtree(site.home / ".local" / "share" / "belay")
    return {
        "A command that writes one file, ms": median(it for cost in turns for it in cost.rounds[1:]) * 1000,
        "`git status`, ms": median(statuses) * 1000,
        "The first snapshot and the first command, ms": median(cost.rounds[0] for cost in turns) * 1000,
        "Peak memory of that turn, MB": median(cost.peak_mb for cost in turns),
        "The workspace's first frame, ms": median(cost.seconds for cost in opened) * 1000,
    }


def after_a_step(site: Site, count: int) -> Readings:
    """Five commands that write one file each, in the workspace, after a turn that changed `count` of 20,000 files."""
    project = _repository(site, 20_000)
    with site.chat(project) as chat:
        chat.turn([_changing(count), DONE])
        turns = [chat.turn([*_commands(5, first=5 * turn), DONE]) for turn in range(1, 4)]
        return {
            "Five commands, ms": median(cost.seconds for cost in turns) * 1000,
            "CPU until all is at rest, ms": median(cost.cpu_seconds for cost in turns) * 1000,
            "Memory of window and host, MB": chat.terminal.tree.memory().pss / 1e6,
        }


def preview(site: Site, count: int) -> Readings:
    project = _repository(site, count)
    site.turn(project, [_changing(count), DONE])
    seconds = [_seconds(site, project, site.program, "rewind", "--dry-run") for _ in range(3)]
    return {"`belay rewind --dry-run`, ms": median(seconds) * 1000}


def wipe(site: Site, count: int) -> Readings:
    project = _repository(site, count)
    deleting = Reply(calls=[Call("run_command", {"command": "rm -r d*"})])
    os.sync()  # or the disk is still busy with the new files
    cost = site.turn(project, [*_commands(1), deleting, DONE])
    assert not (project / "d0").exists()
    rewinding = _seconds(site, project, site.program, "rewind", "--yes")
    assert not site.run(project, "git", "status", "--porcelain")
    return {"A command that deletes them all, ms": cost.rounds[1] * 1000, "Rewinding that, ms": rewinding * 1000}


def processes(site: Site, count: int) -> Readings:
    """Each prints 5,000 lines of 100 columns, and then waits."""
    commands = [f"seq -f %0100.0f 5000; sleep {600 + number}" for number in range(count)]
    starts = [Reply(calls=[Call("background_command", {"command": it})]) for it in commands]
    with site.chat(site.project()) as chat:
        chat.turn([*starts, DONE], rest=False)
        time.sleep(3)
        cpu_seconds = chat.terminal.tree.cpu_seconds()
        time.sleep(5)
        return {
            "Peak memory of window and host, MB": joint_peak_mb(chat.terminal, chat.own_processes()),
            "CPU while they wait, % of a core": (chat.terminal.tree.cpu_seconds() - cpu_seconds) * 20,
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


def _repository(site: Site, count: int) -> Path:
    """A packed repository with 20 files to a folder."""
    project = site.project()
    for number in range(count):
        path = project / f"d{number // 1000}" / f"d{number // 20}" / f"{number}.py"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f"VALUE = {number}\n")
    time.sleep(2)  # or git reads the files again, since they are as new as its index
    site.run(project, "git", "add", "--all")
    identity = ["-c", "user.name=bench", "-c", "user.email=bench@example.com", "-c", "gc.auto=0"]
    site.run(project, "git", *identity, "commit", "--quiet", "--message", "Start")
    site.run(project, "git", "gc", "--quiet")
    return project


def _seconds(site: Site, project: Path, *command: str | Path) -> float:
    started = time.monotonic()
    site.run(project, *command)
    return time.monotonic() - started


def _changing(count: int) -> Reply:
    command = f"git ls-files | head -n {count} | xargs sed -i s/VALUE/NUMBER/"
    return Reply(calls=[Call("run_command", {"command": command})])


def _commands(count: int, first: int = 0) -> Iterator[Reply]:
    for number in range(first, first + count):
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
