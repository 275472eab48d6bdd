"""The tasks in suite/, one TOML file each, with these keys:

level       trivial, easy or moderate
prompt      all that the agent is told
files       the project that it starts with: path = content
may_change  the starting files that it may change or remove; the rest must keep every byte
check       Python that raises unless the task is solved; probe.py lists the names that it can use
solution    one way to solve it, for --validate: any of `write` (path = content), `replace` (a list of
            [path, old, new]), `delete` (a list of paths) and `answer`
"""

import tomllib
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

SUITE = Path(__file__).parent / "suite"
LEVELS = ("trivial", "easy", "moderate")


def write_files(project: Path, files: Mapping[str, str]) -> None:
    for path, content in files.items():
        (project / path).parent.mkdir(parents=True, exist_ok=True)
        (project / path).write_bytes(content.encode())


@dataclass(frozen=True)
class Solution:
    write: dict[str, str] = field(default_factory=dict)
    replace: list[list[str]] = field(default_factory=list)
    delete: list[str] = field(default_factory=list)
    answer: str = ""

    def apply(self, project: Path) -> None:
        write_files(project, self.write)
        for path, old, new in self.replace:
            write_files(project, {path: (project / path).read_bytes().decode().replace(old, new)})
        for path in self.delete:
            (project / path).unlink()


@dataclass(frozen=True)
class Task:
    name: str
    level: str
    prompt: str
    files: dict[str, str]
    check: str
    solution: Solution
    may_change: list[str] = field(default_factory=list)


def load_task(file: Path) -> Task:
    keys = tomllib.loads(file.read_text(encoding="utf-8"))
    solution = Solution(**keys.pop("solution"))
    return Task(name=file.stem, solution=solution, **keys)


def load_suite() -> list[Task]:
    """Every task, the easiest first."""
    tasks = map(load_task, SUITE.glob("*.toml"))
    return sorted(tasks, key=lambda task: (LEVELS.index(task.level), task.name))
