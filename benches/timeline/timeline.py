"""What blame and bisection cost over 1,000 steps, which a scripted model makes with the real program."""

import itertools
import json
import random
import statistics
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

from repository import Repository

STEPS = 1_000
STEPS_IN_TURN = 100
SAMPLES = 15

# The command of a bisection. It logs when it ran and the state of each file, and then looks for the fault.
PROBE = """
log="$1/$(date +%s%N)"
find . -name '*.txt' -printf '%p %s %i/%C@\\n' >"$log.files"
! grep -q "$2" "$3"
status=$?
date +%s%N >"$log.end"
exit $status
"""


class Edit(NamedTuple):
    """One step, which adds a word to the line that starts with `anchor`."""

    path: str
    anchor: str
    word: str

    def replacement(self) -> str:
        return f"{self.anchor} {self.word}"


class Project(Repository):
    """A repository in which the same edits can be made as commits or as steps."""

    def make_commits(self, edits: list[Edit]) -> None:
        for edit in edits:
            path = self.root / edit.path
            path.write_text(path.read_text().replace(edit.anchor, edit.replacement()))
            self.commit()

    def make_steps(self, edits: list[Edit]) -> None:
        script = self.home / "script.json"
        for start in range(0, len(edits), STEPS_IN_TURN):
            arguments = [
                {"path": edit.path, "old_string": edit.anchor, "new_string": edit.replacement()}
                for edit in edits[start : start + STEPS_IN_TURN]
            ]
            replies = [{"calls": [{"name": "Edit", "arguments": it}]} for it in arguments]
            script.write_text(json.dumps([*replies, {"text": "Done."}]))
            self.run(self.program, "agent", "Go", "--yes", "--provider", "mock", "--model", str(script))


class Run(NamedTuple):
    """One run of the probe: its start and end in nanoseconds, and each file's size and stamp."""

    start: int
    end: int
    files: dict[str, tuple[str, str]]

    @staticmethod
    def read(log: Path) -> "Run":
        rows = (line.split() for line in log.read_text().splitlines())
        files = {name: (size, stamp) for name, size, stamp in rows}
        return Run(int(log.stem), int(log.with_suffix(".end").read_text()), files)


def blame(program: str, size: int) -> list[str]:
    """Times both blames of a file of `size` lines. Both must follow every change, as some lines never change."""
    rng = random.Random(0)
    files = {"app.txt": "".join(f"<{line}> {rng.getrandbits(96):x}\n" for line in range(size))}
    edits = [Edit("app.txt", f"<{rng.randrange(1, size)}>", f"w{step}") for step in range(STEPS)]
    with tempfile.TemporaryDirectory() as one, tempfile.TemporaryDirectory() as other:
        steps, commits = Project(program, Path(one), files), Project(program, Path(other), files)
        steps.make_steps(edits)
        commits.make_commits(edits)
        commits.run("git", "gc", "-q")
        lines = json.loads(steps.run(program, "blame", "app.txt", "--json"))
        assert sum(line["prompt"] is not None for line in lines) == len({edit.anchor for edit in edits})
        pairs = [
            (commits.milliseconds("git", "blame", "app.txt"), steps.milliseconds(program, "blame", "app.txt"))
            for _ in range(SAMPLES)
        ]
    git, belay = (statistics.median(times) for times in zip(*pairs, strict=True))
    return [f"{size:,}", f"{git:,.0f}", f"{belay:,.0f}", f"{belay / git:.2f}"]


def bisect(program: str, size: int) -> list[str]:
    """Finds some faults in a project of `size` files, in which each step makes one file longer."""
    names = [f"folder{number // 50}/file{number}.txt" for number in range(size)]
    edits = [Edit(name, "first", f"w{step}") for step, name in enumerate(names[:STEPS])]
    searches = []
    with tempfile.TemporaryDirectory() as home:
        project = Project(program, Path(home), {name: f"first\n{name}\n" for name in names})
        project.make_steps(edits)
        for fault in (edits[0], edits[337], edits[-1]):
            logs = tempfile.mkdtemp(dir=home)
            probe = ["sh", "-c", PROBE, "sh", logs, fault.word, fault.path]
            assert json.loads(project.run(program, "bisect", "--json", "--", *probe))["files"] == [fault.path]
            searches.append(sorted(Run.read(log) for log in Path(logs).glob("*.files")))

    times: dict[int, list[float]] = {}
    differing = written = 0
    for last, this in (move for runs in searches for move in itertools.pairwise(runs)):
        count = sum(last.files[name][0] != state[0] for name, state in this.files.items())
        differing += count
        written += sum(last.files[name] != state for name, state in this.files.items())
        times.setdefault(count, []).append((this.start - last.end) / 1e6)
    medians = (f"{statistics.median(times[count]):,.0f}" for count in (0, 1, STEPS))
    return [f"{size:,}", str(max(map(len, searches))), f"{differing:,}", f"{written:,}", *medians]


def print_table(header: list[str], rows: list[list[str]]) -> None:
    for cells in (header, ["--:"] * len(header), *rows):
        print(f"| {' | '.join(cells)} |")
    print()


def main(program: str) -> None:
    header = ["Lines", "`git blame`, ms", "`belay blame`, ms", "Belay ÷ git"]
    print_table(header, [blame(program, size) for size in (200, 2_000)])
    header = ["Files", "Most runs", "Files that differed", "Files written", "Between runs, ms: no file"]
    print_table([*header, "1 file", "1,000 files"], [bisect(program, size) for size in (1_000, 10_000)])


if __name__ == "__main__":
    main(sys.argv[1])
