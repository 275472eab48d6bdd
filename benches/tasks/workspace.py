"""The throwaway project, home folder and environment in which a task is tried."""

import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path

from task import Task, write_files

PATH = "/usr/local/bin:/usr/bin:/bin:/opt/homebrew/bin"
PROGRAMS = ("git", "node", "python3", "sh")


def missing_programs() -> list[str]:
    return [program for program in PROGRAMS if not shutil.which(program, path=PATH)]


@dataclass(frozen=True)
class Workspace:
    """One serves a whole run: the project's path is in the system prompt, which the model's server caches."""

    root: Path

    @property
    def project(self) -> Path:
        return self.root / "project"

    @property
    def home(self) -> Path:
        return self.root / "home"

    @property
    def environment(self) -> dict[str, str]:
        return {
            "PATH": PATH,
            "HOME": str(self.home),
            "LANG": "C.UTF-8",
            "BELAY_KEYRING": "off",
            # Cached bytecode would hide an edit that keeps a file's size and falls in the same second.
            "PYTHONDONTWRITEBYTECODE": "1",
        }

    def start(self, task: Task) -> None:
        """Leaves an empty home folder, and a repository with the task's files committed."""
        for folder in (self.project, self.home):
            if folder.exists():
                shutil.rmtree(folder)
            folder.mkdir()
        write_files(self.project, task.files)
        self._git("init", "-q", "-b", "main")
        self._git("add", ".")
        self._git("-c", "user.name=User", "-c", "user.email=user@example.com", "commit", "-qm", "Start the project")

    def _git(self, *arguments: str) -> None:
        environment = self.environment | {"GIT_CONFIG_NOSYSTEM": "1"}
        subprocess.run(["git", *arguments], cwd=self.project, env=environment, check=True)
