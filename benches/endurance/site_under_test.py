"""One home, and the cost of running Belay in it."""

from __future__ import annotations

import contextlib
import os
import re
import subprocess
import tempfile
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path

from scripted_model import Request, ScriptedModel
from terminal import ENTER, Terminal
from turns import Reply

PATIENCE = 300


@dataclass
class Cost:
    seconds: float = 0
    cpu_seconds: float = 0  # with that of its commands
    peak_mb: float = 0  # resident, up to its last request
    sent_mb: float = 0
    rounds: list[float] = field(default_factory=list)  # the seconds from each request to the next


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
        arrivals: list[float] = []

        def observe(request: Request) -> Reply | None:
            model.requests.clear()
            arrivals.append(request.arrived_at)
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
        cost.rounds = [later - earlier for earlier, later in pairwise(arrivals)]
        return cost

    def workspace(self, project: Path, until: str, *flags: str) -> Cost:
        """The time until the screen shows `until`, and the memory of window and host once they are at rest."""
        command = [str(self.program), *flags, *model_flags("http://127.0.0.1:1")]
        with Terminal(command, self.env, project) as terminal:
            seconds = terminal.wait_for(until, PATIENCE) - terminal.started_at
            return Cost(seconds, cpu_at_rest(terminal), joint_peak_mb(terminal, terminal.tree.pids()))

    @contextlib.contextmanager
    def chat(self, project: Path) -> Iterator[Chat]:
        """The workspace, in which commands run unasked."""
        with ScriptedModel() as model:
            command = [str(self.program), "--approval", "yolo", *model_flags(model.url)]
            with Terminal(command, self.env, project) as terminal:
                terminal.wait_for("Describe a task", PATIENCE)
                yield Chat(self.program, terminal, model)


@dataclass(frozen=True)
class Chat:
    program: Path
    terminal: Terminal
    model: ScriptedModel

    def turn(self, script: Sequence[Reply], *, rest: bool = True) -> Cost:
        """The time from the turn's first request to its last, and the CPU time until Belay is at `rest`."""
        self.model.requests.clear()
        self.model.script.extend(script)
        before = self.terminal.tree.cpu_seconds()
        self.terminal.type(f"Go on{ENTER}", gap=0.1)
        deadline = time.monotonic() + PATIENCE
        while self.model.script:
            if time.monotonic() > deadline:
                raise TimeoutError(self.terminal.dump())
            time.sleep(0.05)
        after = cpu_at_rest(self.terminal, seconds=4) if rest else self.terminal.tree.cpu_seconds()
        requests = self.model.turn_requests
        return Cost(requests[-1].arrived_at - requests[0].arrived_at, after - before)

    def own_processes(self) -> list[int]:
        return [pid for pid in self.terminal.tree.pids() if Path(f"/proc/{pid}/exe").resolve() == self.program]


def cpu_at_rest(terminal: Terminal, seconds: float = 1) -> float:
    """The CPU time so far, once there has been none for that many `seconds`."""
    cpu_seconds = 0.0
    while (now := terminal.tree.cpu_seconds()) > cpu_seconds + 0.001:
        cpu_seconds = now
        time.sleep(seconds)
    return now


def model_flags(url: str) -> list[str]:
    return ["--provider", "openai", "--base-url", url, "--model", "m"]


def peak_mb(pid: int) -> float:
    (kilobytes,) = re.findall(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())
    return int(kilobytes) * 1024 / 1e6


def joint_peak_mb(terminal: Terminal, pids: list[int]) -> float:
    """The sum of the processes' peaks, in which the pages that they share count once."""
    memory = terminal.tree.memory(pids)
    return sum(map(peak_mb, pids)) - (memory.rss - memory.pss) / 1e6


@contextlib.contextmanager
def open_site(program: Path) -> Iterator[Site]:
    with tempfile.TemporaryDirectory(prefix="endurance") as home:
        yield Site(program, Path(home).resolve())
