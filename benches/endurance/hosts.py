"""Measures attaching against a plain launch, and the memory and CPU of idle conversations."""

from __future__ import annotations

import json
import sys
import time
from pathlib import Path
from statistics import median

from loads import Readings, import_conversation
from scripted_model import ScriptedModel
from site_under_test import Site, model_flags, open_site
from terminal import ENTER, Terminal
from turns import Call, Reply

MESSAGES = 5000
SAMPLES = 31
FURTHER = 10
IDLE = 10  # seconds
NEW_TAB = "\x1bt"


def attaching(site: Site) -> Readings:
    """The two are sampled in turn. A launch counts until its first frame, which does not wait for its host."""
    project, flags = site.project(), model_flags("http://127.0.0.1:1")
    conversation = import_conversation(site, project, MESSAGES)

    def milliseconds(until: str, *arguments: str) -> float:
        with Terminal([str(site.program), *arguments], site.env, project) as terminal:
            time.sleep(0.2)  # or reading the screen would compete with the program
            return (terminal.wait_for(until) - terminal.started_at) * 1000

    with Terminal([str(site.program), "--resume", conversation, *flags], site.env, project) as keeper:
        keeper.wait_for("LAST")
        time.sleep(2)
        pairs = [
            (milliseconds("Describe a task", *flags), milliseconds("LAST", "attach", conversation))
            for _ in range(SAMPLES)
        ]
    launch, attach = map(median, zip(*pairs, strict=True))
    return {
        "A plain launch to its first frame, ms": launch,
        f"Attaching to {MESSAGES:,} messages, to the last one shown, ms": attach,
    }


def idling(site: Site) -> Readings:
    """Each conversation has had a turn with one command. The window's share is counted too."""
    project = site.project()
    script = [
        reply
        for number in range(1 + FURTHER)
        for reply in (Reply(calls=[Call("run_command", {"command": f"touch {number}"})]), Reply(f"Made {number}."))
    ]
    with (
        ScriptedModel(script) as model,
        Terminal([str(site.program), "--yes", *model_flags(model.url)], site.env, project) as terminal,
    ):
        memory = []
        for number in range(1 + FURTHER):
            terminal.send(NEW_TAB if number else "")
            time.sleep(0.5)
            terminal.type("go" + ENTER, gap=0.1)
            terminal.wait_for(f"Made {number}.")
            if number in (0, FURTHER):
                time.sleep(15)  # spare threads end after ten seconds
                memory.append(terminal.tree.memory().pss / 1e6)
        assert len(json.loads(site.run(project, site.program, "ps", "--json"))) == 1 + FURTHER
        before = terminal.tree.cpu_seconds()
        time.sleep(IDLE)
        cpu_seconds = terminal.tree.cpu_seconds() - before
    return {
        "A window with one idle conversation, MB of PSS": memory[0],
        "Each further idle conversation, MB of PSS": (memory[1] - memory[0]) / FURTHER,
        f"CPU of {1 + FURTHER} idle conversations and their window in {IDLE} s, ms": cpu_seconds * 1000,
    }


def main() -> None:
    print("| Measure | |\n|---|--:|")
    for measure in (attaching, idling):
        with open_site(Path(sys.argv[1]).absolute()) as site:
            for name, value in measure(site).items():
                print(f"| {name} | {value:.1f} |", flush=True)


if __name__ == "__main__":
    main()
