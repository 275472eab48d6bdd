"""A git repository in a throw-away home, in which a benchmark runs and times commands."""

import subprocess
import time
from collections.abc import Mapping
from pathlib import Path


class Repository:
    """It starts with one commit of `files`. `program` is the Belay to measure."""

    def __init__(self, program: str, home: Path, files: Mapping[str, str]) -> None:
        self.program, self.home, self.root = program, home, home / "project"
        for name, text in files.items():
            (self.root / name).parent.mkdir(parents=True, exist_ok=True)
            (self.root / name).write_text(text)
        self.run("git", "init", "-q")
        self.run("git", "add", "-A")
        self.commit()

    def run(self, *command: str) -> str:
        variables = {"HOME": str(self.home), "PATH": "/usr/bin:/bin", "BELAY_KEYRING": "off"}
        return subprocess.run(
            command, cwd=self.root, env=variables, stdin=subprocess.DEVNULL, capture_output=True, text=True, check=True
        ).stdout

    def milliseconds(self, *command: str) -> float:
        start = time.perf_counter()
        self.run(*command)
        return (time.perf_counter() - start) * 1000

    def commit(self) -> None:
        self.run("git", "-c", "user.name=a", "-c", "user.email=a@example.com", "-c", "gc.auto=0", "commit", "-qam", "A")
