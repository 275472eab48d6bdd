"""Gives Belay small coding tasks, and reports how many it solved, in how many tokens, at what cost and how fast.

    python3 benches/tasks/run.py target/release/belay -- --provider ollama --base-url URL --model MODEL
    python3 benches/tasks/run.py target/release/belay --config config.toml --env WORK_KEY -- --provider work
    python3 benches/tasks/run.py --validate

What follows `--` goes to `belay agent`, which starts in the task's project, so a path there must be absolute. A task
gets 8 requests unless you pass `--max-turns`. task.py describes the format of a task.

Each task has a new git repository, a new home folder and a cleared environment. The agent's commands run in Belay's
sandbox. Checks run what the agent wrote: read-only and offline where bubblewrap works, and otherwise unconfined.

Progress goes to standard error and the table to standard output. A missed task does not change the exit status.
Needs Python 3.11, git and node.
"""

import argparse
import os
import shutil
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

from agent import Agent, StartError
from judge import confinement
from report import progress_line, table
from task import Task, load_suite
from validate import validate
from workspace import PATH, Workspace, missing_programs


def parse_options(arguments: list[str], task_names: Sequence[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    job = parser.add_mutually_exclusive_group(required=True)
    job.add_argument("program", nargs="?", metavar="PROGRAM", help="the belay program")
    job.add_argument("--validate", action="store_true", help="test the tasks themselves; needs no model")
    parser.add_argument("--only", action="append", choices=task_names, metavar="NAME", help="run this task; repeatable")
    parser.add_argument("--out", type=Path, metavar="DIR", help="keeps the transcripts (default: a new temp folder)")
    parser.add_argument("--timeout", type=float, default=900, metavar="S", help="seconds for a task (default: 900)")
    parser.add_argument("--config", type=Path, metavar="FILE", help="the config.toml to give Belay")
    parser.add_argument("--env", action="append", default=[], metavar="NAME", help="pass this variable on; repeatable")

    split = arguments.index("--") if "--" in arguments else len(arguments)
    options = parser.parse_args(arguments[:split], argparse.Namespace(flags=arguments[split + 1 :]))
    if options.program and not shutil.which(options.program):
        parser.error(f"{options.program} is not a program")
    if options.config and not options.config.is_file():
        parser.error(f"{options.config} is not a file")
    if unset := [name for name in options.env if name not in os.environ]:
        parser.error(f"not set: {', '.join(unset)}")
    return options


def benchmark(options: argparse.Namespace, tasks: Sequence[Task], workspace: Workspace) -> None:
    # A copy, so that a build during the run cannot change what is measured.
    program = Path(shutil.copy(shutil.which(options.program) or options.program, workspace.root / "belay"))
    variables = {name: os.environ[name] for name in options.env}
    agent = Agent(program, options.flags, variables, options.config, options.timeout)
    out = options.out or Path(tempfile.mkdtemp(prefix="belay-transcripts-"))
    out.mkdir(parents=True, exist_ok=True)
    print(f"Transcripts go to {out}", file=sys.stderr)
    if not confinement():
        print("There is no working bubblewrap, so checks run the agent's code unconfined.", file=sys.stderr)

    attempts = []
    try:
        for task in tasks:
            attempts.append(agent.attempt(task, workspace, out))
            print(progress_line(attempts[-1]), file=sys.stderr)
    finally:  # A long run that is interrupted still reports the tasks that ended.
        if attempts:
            print(table(attempts))


def main() -> int:
    suite = load_suite()
    options = parse_options(sys.argv[1:], [task.name for task in suite])
    tasks = [task for task in suite if not options.only or task.name in options.only]
    if missing := missing_programs():
        sys.exit(f"Not found in {PATH}: {', '.join(missing)}")
    with tempfile.TemporaryDirectory(prefix="belay-tasks-") as root:
        workspace = Workspace(Path(root).resolve())
        if options.validate:
            return 0 if validate(tasks, workspace) else 1
        benchmark(options, tasks, workspace)
    return 0


if __name__ == "__main__":
    try:
        sys.exit(main())
    except StartError as error:
        sys.exit(f"Belay could not start:\n{error}")
    except KeyboardInterrupt:
        sys.exit(130)
