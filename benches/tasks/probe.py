"""Runs one check in the current folder, as a process of its own. judge.py sends the request on standard input.

A check can import the project's modules, and use these names:

answer            the agent's final answer
exists(path)      whether there is such a file
text(path)        its content, with its line ends as they are
lines(path)       its lines, without their ends or blank lines around them
original(path)    its content before the agent began
output(*command)  what a command prints, stripped; the command must succeed
"""

import json
import os
import subprocess
import sys
import traceback
from pathlib import Path

CHECK = "<check>"


def text(path: str) -> str:
    return Path(path).read_bytes().decode()


def lines(path: str) -> list[str]:
    return text(path).strip("\r\n").splitlines()


def output(*command: str) -> str:
    return subprocess.run(command, capture_output=True, text=True, check=True, timeout=20).stdout.strip()


def describe(error: BaseException, check: str) -> str:
    """The line of the check that failed, and the error unless that line's assertion says it all."""
    frames = traceback.walk_tb(error.__traceback__)
    number = next((number for frame, number in frames if frame.f_code.co_filename == CHECK), None)
    line = check.splitlines()[number - 1] if number else "the check"
    return line if isinstance(error, AssertionError) else f"{line}: {type(error).__name__}: {error}"


def main() -> None:
    request = json.load(sys.stdin)
    names = {
        "answer": request["answer"],
        "exists": os.path.lexists,
        "text": text,
        "lines": lines,
        "original": request["files"].__getitem__,
        "output": output,
    }
    sys.path.append(os.getcwd())
    try:
        exec(compile(request["check"], CHECK, "exec"), names)  # noqa: S102
    except BaseException as error:  # noqa: BLE001 (a module that calls sys.exit(0) on import has not passed)
        sys.exit(describe(error, request["check"]))


if __name__ == "__main__":
    main()
