"""Sets Belay to work on a task, unattended."""

import shutil
import subprocess
import time
from dataclasses import dataclass
from pathlib import Path

from judge import find_fault
from task import Task
from transcript import Transcript, read_transcript
from workspace import Workspace

# Every command is confined, and deleting a file needs no approval, as it would under `--approval trusted`.
UNATTENDED = ("--yes", "--sandbox", "--no-web")
MAX_TURNS = 8
GRACE_SECONDS = 10


class StartError(Exception):
    """Belay's flags or settings are wrong, so no task can be tried."""


@dataclass(frozen=True)
class Attempt:
    task: Task
    transcript: Transcript
    seconds: float
    ending: str
    fault: str | None

    @property
    def solved(self) -> bool:
        return self.fault is None


@dataclass(frozen=True)
class Agent:
    program: Path
    flags: list[str]
    variables: dict[str, str]
    config: Path | None
    timeout: float

    def attempt(self, task: Task, workspace: Workspace, out: Path) -> Attempt:
        """Leaves Belay's standard output in out/NAME.jsonl, and its standard error in out/NAME.log."""
        workspace.start(task)
        self._install_config(workspace.home)
        events, log = out / f"{task.name}.jsonl", out / f"{task.name}.log"
        started = time.monotonic()
        status = self._run(task, workspace, events, log)
        seconds = time.monotonic() - started

        transcript = read_transcript(events)
        if transcript.ending == "error: config":
            raise StartError(transcript.error_message.strip())
        ending = "timed out" if status is None else transcript.ending or f"exit status {status}"
        return Attempt(task, transcript, seconds, ending, find_fault(task, workspace, transcript.answer))

    def _install_config(self, home: Path) -> None:
        if self.config:
            folder = home / ".config" / "belay"
            folder.mkdir(parents=True)
            shutil.copy(self.config, folder / "config.toml")

    def _command(self, task: Task) -> list[str]:
        has_limit = any(flag.partition("=")[0] == "--max-turns" for flag in self.flags)
        limit = [] if has_limit else [f"--max-turns={MAX_TURNS}"]
        return [str(self.program), "agent", task.prompt, "--json", *UNATTENDED, *limit, *self.flags]

    def _run(self, task: Task, workspace: Workspace, events: Path, log: Path) -> int | None:
        """Belay's exit status, or None if its time ran out."""
        with events.open("wb") as stdout, log.open("wb") as stderr:
            belay = subprocess.Popen(
                self._command(task),
                cwd=workspace.project,
                env=workspace.environment | self.variables,
                stdin=subprocess.DEVNULL,
                stdout=stdout,
                stderr=stderr,
            )
        try:
            return belay.wait(self.timeout)
        except subprocess.TimeoutExpired:
            return None
        finally:
            stop(belay)


def stop(process: subprocess.Popen[bytes]) -> None:
    """Asks first, so that Belay can end the commands that it started."""
    process.terminate()
    try:
        process.wait(GRACE_SECONDS)
    except subprocess.TimeoutExpired:
        process.kill()
        process.wait()
