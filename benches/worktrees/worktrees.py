"""What making and landing a worktree cost, by the size of the project and of the change."""

import json
import os
import random
import statistics
import sys
import tempfile
import time
from pathlib import Path

from repository import Repository

SAMPLES = 7


class Project(Repository):
    """A repository of text files of about 3 KB, 1% of which have uncommitted edits."""

    def __init__(self, program: str, home: Path, size: int) -> None:
        self.names = [f"folder{number // 50}/file{number}.txt" for number in range(size)]
        rng = random.Random(0)
        files = {name: "".join(f"line {rng.getrandbits(96):x}\n" for _ in range(100)) for name in self.names}
        super().__init__(program, home, files)
        self.run("git", "gc", "-q")
        append_line(self.root, self.names[::100])
        (home / "script.json").write_text('[{"text": "Done."}]')

    def milliseconds(self, *command: str) -> float:
        os.sync()
        return super().milliseconds(*command)

    def make(self) -> float:
        """Times a whole `belay agent --worktree`, whose model answers at once."""
        script = str(self.home / "script.json")
        return self.milliseconds(self.program, "agent", "Go", "--worktree", "--provider", "mock", "--model", script)

    def add(self, number: int) -> float:
        return self.milliseconds("git", "worktree", "add", "-q", f"../tree{number}")

    def land(self, count: int) -> float:
        """Changes `count` files in the newest worktree, and times their landing."""
        newest = json.loads(self.run(self.program, "worktree", "list", "--json"))[0]
        append_line(Path(newest["path"]), self.names[:count])
        return self.milliseconds(self.program, "worktree", "land", newest["id"], "--yes")


def append_line(root: Path, names: list[str]) -> None:
    for name in names:
        with (root / name).open("a") as file:
            file.write(f"{time.time_ns()}\n")


def main(program: str) -> None:
    print("| Files | `git worktree add` | Belay | Belay ÷ git | Landing 1 file | 100 files | 1,000 files |")
    print("|--:|--:|--:|--:|--:|--:|--:|")
    for size in (1_000, 10_000):
        with tempfile.TemporaryDirectory() as home:
            project = Project(program, Path(home), size)
            pairs = [(project.add(number), project.make()) for number in range(SAMPLES)]
            git, belay = (statistics.median(times) for times in zip(*pairs, strict=True))
            landings = [statistics.median(project.land(count) for _ in range(SAMPLES)) for count in (1, 100, 1_000)]
        cells = [f"{size:,}", f"{git:,.0f}", f"{belay:,.0f}", f"{belay / git:.2f}", *(f"{it:,.0f}" for it in landings)]
        print(f"| {' | '.join(cells)} |")


if __name__ == "__main__":
    main(sys.argv[1])
