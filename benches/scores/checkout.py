"""A project at one commit, and the patch from that commit to whatever the project has become."""

import os
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Checkout:
    root: Path

    @property
    def project(self) -> Path:
        return self.root / "project"

    @property
    def _base(self) -> Path:
        """A copy of `.git` as it was at the start, which the agent's commits and settings do not reach."""
        return self.root / "base.git"

    def start(self, url: str, commit: str) -> None:
        """Fetches `commit` alone, so the project has no later commit, no branch or tag of `url`, and no remote."""
        self.project.mkdir()
        self._git("init", "--quiet", "--initial-branch=main")
        # Only the fetch has the user's git settings, for the sake of proxies and logins.
        fetch = ["git", "fetch", "--quiet", "--depth=1", "--no-tags", "--no-write-fetch-head", "--", url, commit]
        subprocess.run(fetch, cwd=self.project, check=True, capture_output=True)
        self._git("reset", "--quiet", "--hard", commit, "--")
        shutil.copytree(self.project / ".git", self._base)

    def finish(self) -> str:
        """Returns the patch. It leaves out new files that the project ignores."""
        # Git would record a repository inside the project as a link, without its files.
        for folder, folders, _ in self.project.walk():
            if ".git" in folders:
                folders.remove(".git")
                shutil.rmtree(folder / ".git")
        git = (f"--git-dir={self._base}", "--work-tree=.")
        diff = (*git, "diff", "--cached", "--binary", "--no-renames", "HEAD", "--")
        self._git(*git, "add", "--all")
        try:
            return self._git(*diff).decode()
        except UnicodeDecodeError:
            # A prediction is Unicode text, so only a binary patch can carry another encoding.
            (self._base / "info").mkdir(exist_ok=True)
            (self._base / "info/attributes").write_text("* -diff\n")
            return self._git(*diff).decode()

    def _git(self, *arguments: str) -> bytes:
        """Runs git without the user's settings, which could change line ends, ignore files or reshape the patch."""
        environment = {"PATH": os.environ["PATH"], "GIT_CONFIG_NOSYSTEM": "1"}
        command = ["git", *arguments]
        return subprocess.run(command, cwd=self.project, env=environment, check=True, capture_output=True).stdout
