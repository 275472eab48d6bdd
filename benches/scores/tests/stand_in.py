"""A Harbor environment without Docker: a folder is the root, with this machine's programs mounted in it."""

import asyncio
import shutil
import subprocess
import tempfile
from pathlib import Path

from harbor.environments.base import BaseEnvironment, ExecResult

VALUES = set()  # Of every variable that a command was given.


class StandIn(BaseEnvironment):
    @staticmethod
    def type():
        return "stand-in"

    def _validate_definition(self):
        pass

    async def start(self, force_build):
        self.root = Path(tempfile.mkdtemp())
        for folder in ("app", "root", "tmp", "stubs", "logs/agent", "logs/verifier", "logs/artifacts"):
            (self.root / folder).mkdir(parents=True)
        (self.root / "stubs/apt-get").symlink_to("/usr/bin/true")

    async def stop(self, delete):
        shutil.rmtree(self.root)

    def _outside(self, path):
        return self.root / str(path).lstrip("/")

    async def upload_file(self, source_path, target_path):
        shutil.copyfile(source_path, self._outside(target_path))

    async def upload_dir(self, source_dir, target_dir):
        shutil.copytree(source_dir, self._outside(target_dir), dirs_exist_ok=True)

    async def download_file(self, source_path, target_path):
        shutil.copyfile(self._outside(source_path), target_path)

    async def download_dir(self, source_dir, target_dir):
        shutil.copytree(self._outside(source_dir), target_dir, dirs_exist_ok=True)

    async def exec(self, command, cwd=None, env=None, timeout_sec=None, user=None):
        """As with `docker exec`, the command goes on if the caller is cancelled."""
        bwrap = ["bwrap", "--bind", self.root, "/", "--dev", "/dev", "--bind", "/proc", "/proc"]
        for folder in ("/usr", "/bin", "/lib", "/lib64", "/etc"):
            bwrap += ["--ro-bind-try", folder, folder]
        env = self._merge_env(env) or {}
        VALUES.update(env.values())
        done = await asyncio.to_thread(
            subprocess.run,
            [*bwrap, "--chdir", cwd or "/app", "bash", "-c", command],
            env={"PATH": "/stubs:/usr/bin:/bin", "HOME": "/root"} | env,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=timeout_sec,
        )
        return ExecResult(stdout=done.stdout, stderr=done.stderr, return_code=done.returncode)
