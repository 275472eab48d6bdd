"""One home, and the cost of running Belay in it."""

from __future__ import annotations

import contextlib
import os
import re
import subprocess
import tempfile
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from scripted_model import Request, ScriptedModel
from terminal import Terminal
from turns import Reply

PATIENCE = 300


@dataclass
class Cost:
    seconds: float = 0
    cpu_seconds: float = 0  # with that of its commands
    peak_mb: float = 0  # resident, up to its last request
    sent_mb: float = 0


@dataclass(frozen=True)
class Site:
    program: Path
    home: Path

    @property
    def env(self) -> dict[str, str]:
        return {"PATH": os.defpath, "HOME": str(self.home), "TERM": "xterm-256color", "COLORTERM": "truecolor"}

    def project(self, name: str = "project") -> Path:
        project = self.home / name
        project.mkdir()
        self.run(project, "git", "init", "--quiet")
        return project

    def run(self, project: Path, *command: str | Path) -> str:
        return subprocess.run(command, cwd=project, env=self.env, check=True, capture_output=True, text=True).stdout

    def turn(self, project: Path, script: Sequence[Reply], *flags: str) -> Cost:
        """One headless turn, which must use up the script."""
        cost = Cost()

        def observe(request: Request) -> Reply | None:
            model.requests.clear()
            cost.sent_mb += len(request.body) / 1e6
            cost.peak_mb = peak_mb(process.pid)
            return None if request.json.get("tools") else Reply("A summary.")

        with ScriptedModel(script, aside=observe) as model, tempfile.TemporaryFile() as log:
            command = [str(self.program), "agent", "Go on", "--yes", *flags, *model_flags(model.url)]
            started = time.monotonic()
            process = subprocess.Popen(
                command, cwd=project, env=self.env, stdin=subprocess.DEVNULL, stdout=log, stderr=log
            )
            _, process.returncode, usage = os.wait4(process.pid, 0)
            cost.seconds, cost.cpu_seconds = time.monotonic() - started, usage.ru_utime + usage.ru_stime
            if process.returncode or model.script:
                log.seek(0)
                raise RuntimeError(log.read()[-2000:].decode(errors="replace"))
        return cost

    def workspace(self, project: Path, until: str, *flags: str) -> Cost:
        """The time until the screen shows `until`, and the memory of window and host once they are at rest."""
        command = [str(self.program), *flags, *model_flags("http://127.0.0.1:1")]
        with Terminal(command, self.env, project) as terminal:
            seconds = terminal.wait_for(until, PATIENCE) - terminal.started_at
            cpu_seconds = 0.0
            while (now := terminal.tree.cpu_seconds()) > cpu_seconds + 0.001:
                cpu_seconds = now
                time.sleep(1)
            return Cost(seconds, cpu_seconds, sum(map(peak_mb, terminal.tree.pids())))


def model_flags(url: str) -> list[str]:
    return ["--provider", "openai", "--base-url", url, "--model", "m"]


def peak_mb(pid: int) -> float:
    (kilobytes,) = re.findall(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())
    return int(kilobytes) * 1024 / 1e6


@contextlib.contextmanager
def open_site(program: Path) -> Iterator[Site]:
    with tempfile.TemporaryDirectory(prefix="endurance") as home:
        yield Site(program, Path(home).resolve())
