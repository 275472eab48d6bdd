"""How many of the user's saves during a test run survive a rewind, and how many of the run's own writes."""

import json
import os
import random
import shutil
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

SAVES = 100
SAVES_PER_RUN = 5

# Each makes the tests write files of their own, early, throughout and at the end.
PYTEST_WRITER = """
import itertools, pathlib

COUNT = itertools.count()

def pytest_runtest_teardown(item):
    if (number := next(COUNT)) % 40 == 0:
        pathlib.Path(f"tests/result-{number}.txt").write_text(item.nodeid)
        with open("tests/golden.txt", "a") as golden:
            golden.write(f"{number}\\n")
"""
CARGO_WRITER = """
#[test]
fn writes() {
    for number in 0..5 {
        std::fs::write(format!("tests/result-{number}.txt"), "A result.").unwrap();
        std::fs::write("tests/golden.txt", number.to_string()).unwrap();
        std::thread::sleep(std::time::Duration::from_millis(50));
    }
}
"""


@dataclass(frozen=True)
class Suite:
    project: str
    command: str
    writer_path: str
    writer: str
    comment: str
    ending: str
    ignored: str


SUITES = [
    Suite(
        "click",
        "PYTHONPATH=src python3 -m pytest -q --junitxml=report.xml",
        "tests/conftest.py",
        PYTEST_WRITER,
        "#",
        ".py",
        "__pycache__/\n.pytest_cache/\n",
    ),
    Suite("strsim", "cargo test --offline", "tests/writes.rs", CARGO_WRITER, "//", ".rs", "target/\n"),
]


@dataclass
class Tally:
    saves: int = 0
    survived: int = 0
    own_writes: int = 0
    left_behind: int = 0


class Trial:
    """A fresh copy of a suite's project, with a home of its own."""

    def __init__(self, work: Path, suite: Suite, folder: Path) -> None:
        self.work, self.suite, self.project = work, suite, folder / "project"
        self.env = {"PATH": os.environ["PATH"], "HOME": str(folder / "home"), "BELAY_KEYRING": "off"}
        self.env["PYTHONUSERBASE"] = str(folder / "user")
        site = folder / f"user/lib/python{sys.version_info.major}.{sys.version_info.minor}/site-packages"
        site.parent.mkdir(parents=True)
        site.symlink_to(work / "python")
        shutil.copytree(work / suite.project, self.project)
        with (self.project / suite.writer_path).open("a") as writer:
            writer.write(suite.writer)
        (self.project / "tests/golden.txt").write_text("As committed.\n")
        (self.project / ".gitignore").write_text(suite.ignored)
        identity = ["-c", "user.name=Bench", "-c", "user.email=bench@example.com"]
        for arguments in (["init", "-q"], ["add", "-A"], [*identity, "commit", "-qm", "First"]):
            self.run("git", *arguments)

    def run(self, *command: str) -> str:
        done = subprocess.run(command, check=False, cwd=self.project, env=self.env, capture_output=True, text=True)
        return done.stdout

    def differing(self) -> set[str]:
        """What differs from the commit, apart from the folders that the tools rebuild."""
        return {line[3:] for line in self.run("git", "status", "--porcelain", "-uall").splitlines()}

    def turn(self, command: str, moments: list[float], rng: random.Random) -> tuple[float, dict[str, str]]:
        """Runs the command as a turn, and saves a file at each moment. Gives its seconds, and each save's line."""
        script = self.project.with_name("script.json")
        script.write_text(json.dumps([{"calls": [{"name": "run_command", "arguments": {"command": command}}]}]))
        endings = (self.suite.ending, ".md")
        sources = [name for name in self.run("git", "ls-files").splitlines() if name.endswith(endings)]
        rng.shuffle(sources)

        belay = [str(self.work / "belay"), "agent", "Test", "--yes", "--provider", "mock", "--model", str(script)]
        started = self.project.with_name("started")
        self.env["BASH_ENV"] = str(self.project.with_name("start.sh"))
        Path(self.env["BASH_ENV"]).write_text(f"[ -e {started} ] || : >{started}")
        saves = {}
        quiet = subprocess.DEVNULL
        with subprocess.Popen(belay, cwd=self.project, env=self.env, stdin=quiet, stdout=quiet, stderr=quiet) as agent:
            while not started.exists() and agent.poll() is None:
                time.sleep(0.002)
            start = time.monotonic()
            for moment in sorted(moments):
                time.sleep(max(0, start + moment - time.monotonic()))
                if agent.poll() is None:
                    name, line = self.save(sources.pop(), rng)
                    saves[name] = line
        return time.monotonic() - start, saves

    def save(self, name: str, rng: random.Random) -> tuple[str, str]:
        """Saves as editors do: half in place, a quarter by rename, and a quarter as a new file."""
        line, way = f"{self.suite.comment} Saved {rng.random()}.\n", rng.random()
        path = self.project / name
        content = path.read_text() + line
        if way < 0.5:
            path.write_text(content)
        elif way < 0.75:
            path.with_name("save.tmp").write_text(content)
            path.with_name("save.tmp").rename(path)
        else:
            name = f"new_{rng.randrange(10**6)}{self.suite.ending}"
            (self.project / name).write_text(line * rng.randrange(1, 40))
        return name, line


def measure(work: Path, suite: Suite, command: str, rng: random.Random) -> Tally:
    tally, seconds = Tally(), 0.0
    while tally.saves < SAVES:
        with tempfile.TemporaryDirectory(dir=work) as folder:
            trial = Trial(work, suite, Path(folder))
            (Path(folder) / "test.sh").write_text(suite.command)
            # The first run makes no saves, and tells how long one takes.
            count = min(SAVES_PER_RUN, SAVES - tally.saves) if seconds else 0
            took, saves = trial.turn(command, [rng.uniform(0, 0.95 * seconds) for _ in range(count)], rng)
            seconds = min(seconds or took, took)
            written = trial.differing() - saves.keys()
            if "tests/golden.txt" not in written:
                sys.exit(f"The tests of {suite.project} did not run.")
            trial.run(str(work / "belay"), "rewind", "--yes")

            kept = [(trial.project / name, line) for name, line in saves.items()]
            tally.saves += len(saves)
            tally.survived += sum(path.exists() and line in path.read_text() for path, line in kept)
            tally.own_writes += len(written)
            tally.left_behind += len(trial.differing() - saves.keys())
    return tally


def main() -> None:
    work, rng = Path(sys.argv[1]), random.Random(1)
    print("| Project | Command | Saves that survive | Its own files that are left behind |\n|---|---|--:|--:|")
    for suite in SUITES:
        # In a script, only the processes tell that the command runs tests. `cd .` makes it start a shell.
        for command in (suite.command, "sh ../test.sh"):
            tally = measure(work, suite, f"cd . && {command}", rng)
            cells = [f"{tally.survived} of {tally.saves}", f"{tally.left_behind} of {tally.own_writes}"]
            print(f"| {suite.project} | `{command}` | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
