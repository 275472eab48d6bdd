"""Runs `belay agent` in a project, with the benchmark's answers out of its sight."""

import contextlib
import json
import os
import shutil
import signal
import subprocess
from dataclasses import dataclass, replace
from pathlib import Path

from outcome import Outcome

PATH = "/usr/local/bin:/usr/bin:/bin"
GRACE_SECONDS = 10
# The sandbox keeps commands from the network, where the project's later history is.
UNATTENDED = ("--yes", "--sandbox", "--no-web", "--no-observe")


@dataclass(frozen=True)
class Solver:
    program: Path
    flags: list[str]
    variables: dict[str, str]
    config: Path | None
    timeout: float
    hidden: list[Path]

    def check_sandbox(self) -> None:
        """Raises if Belay's sandbox cannot start, since every command of the agent would then be rejected."""
        sandbox = ["bwrap", "--unshare-all", "--ro-bind", "/", "/", "--proc", "/proc", "true"]
        subprocess.run([*self._hiding(), *sandbox], check=True, capture_output=True)

    def solve(self, task: str, project: Path, scratch: Path, logs: Path) -> Outcome:
        """Leaves Belay's output in the folder `logs`. The folder `scratch` holds `project`, and is not hidden."""
        home, task_file = scratch / "home", scratch / "task"
        events, log = logs / "belay.jsonl", logs / "belay.log"
        (home / ".config/belay").mkdir(parents=True)
        if self.config:
            shutil.copy(self.config, home / ".config/belay/config.toml")
        task_file.write_bytes(task.encode(errors="replace"))
        logs.mkdir(parents=True, exist_ok=True)

        info, info_writer = os.pipe()
        command = [*self._hiding(), "--bind", str(scratch), str(scratch), "--info-fd", str(info_writer)]
        command += ["--ro-bind", str(self.program), str(scratch / "belay"), "--chdir", str(project)]
        command += [str(scratch / "belay"), "agent", "--json", *UNATTENDED, *self.flags]
        environment = {"PATH": PATH, "HOME": str(home), "LANG": "C.UTF-8", "BELAY_KEYRING": "off"} | self.variables
        with task_file.open() as stdin, events.open("w") as stdout, log.open("w") as stderr:
            bwrap = subprocess.Popen(
                command, env=environment, stdin=stdin, stdout=stdout, stderr=stderr, pass_fds=[info_writer]
            )
        os.close(info_writer)
        with open(info) as started:
            try:
                bwrap.wait(self.timeout)
            except subprocess.TimeoutExpired:
                # Bubblewrap passes on no signal. Asked directly, Belay ends its commands and reports its cost.
                with contextlib.suppress(ProcessLookupError, subprocess.TimeoutExpired):
                    os.kill(json.load(started)["child-pid"], signal.SIGTERM)
                    bwrap.wait(GRACE_SECONDS)
                return replace(Outcome.parse(events.read_bytes()), reason="timed_out")
            finally:
                bwrap.kill()
                bwrap.wait()
        return Outcome.parse(events.read_bytes())

    def _hiding(self) -> list[str]:
        """The start of a command that sees the whole machine except for the hidden paths."""
        command = ["bwrap", "--dev-bind", "/", "/", "--die-with-parent"]
        for path in map(Path.resolve, filter(Path.exists, self.hidden)):
            command += ["--tmpfs", str(path)] if path.is_dir() else ["--ro-bind", os.devnull, str(path)]
        return command
