"""Times the work that no change to Belay's own code could save, each part alone."""

from __future__ import annotations

import contextlib
import http.client
import os
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable

from bench import Bench
from turns import Reply

SAMPLES = 51
PAGE = bytes(4096)
REQUEST = b'{"model": "m", "stream": true, "tools": [{}], "messages": []}'


def measure(bench: Bench) -> dict[str, float]:
    def run(*command: str) -> float:
        return _median_ms(
            lambda: subprocess.run(command, env=bench.env, cwd=bench.repo, capture_output=True, check=True)
        )

    return {
        "floor_load_ms": run(bench.program, "--version"),
        "floor_git_ms": run("git", "status", "--porcelain"),
        "floor_command_ms": run("printf", "round"),
        "floor_model_ms": _request_ms(bench),
        "floor_sync_ms": _sync_ms(bench),
    }


def _request_ms(bench: Bench) -> float:
    def ask() -> None:
        bench.model.script.append(Reply(calls=[bench.recipe.shell("printf round")]))
        connection.request("POST", "/v1/chat/completions", REQUEST)
        connection.getresponse().read()

    with contextlib.closing(http.client.HTTPConnection(bench.model.url.removeprefix("http://"))) as connection:
        return _median_ms(ask)


def _sync_ms(bench: Bench) -> float:
    def append() -> None:
        file.write(PAGE)
        os.fsync(file.fileno())

    with tempfile.NamedTemporaryFile(dir=bench.home, buffering=0) as file:
        return _median_ms(append)


def _median_ms(work: Callable[[], object]) -> float:
    seconds = []
    for _ in range(SAMPLES):
        started = time.monotonic()
        work()
        seconds.append(time.monotonic() - started)
    return statistics.median(seconds) * 1000
