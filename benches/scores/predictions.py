"""The folder that a run fills: its predictions, and the settings with which they were made."""

import contextlib
import fcntl
import json
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any


class RunError(Exception):
    """The run cannot start or go on."""


class Predictions:
    def __init__(self, file: Path) -> None:
        self.file = file
        self._lines = file.read_text().splitlines() if file.exists() else []
        self.ids = {json.loads(line)["instance_id"] for line in self._lines}

    def add(self, prediction: dict[str, Any]) -> None:
        self._lines.append(json.dumps(prediction))
        self.ids.add(prediction["instance_id"])
        replace_file(self.file, "\n".join(self._lines) + "\n")


@contextlib.contextmanager
def open_predictions(folder: Path, settings: dict[str, Any]) -> Iterator[Predictions]:
    """Locks `folder`, and refuses to mix its predictions with ones that are made with other settings."""
    folder.mkdir(parents=True, exist_ok=True)
    with (folder / "lock").open("w") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise RunError(f"another run is writing to {folder}") from None
        predictions, file = Predictions(folder / "predictions.jsonl"), folder / "settings.json"
        if predictions.ids and (earlier := json.loads(file.read_text())) != settings:
            raise RunError(f"the predictions in {folder} were made with other settings: {json.dumps(earlier)}")
        replace_file(file, json.dumps(settings))
        yield predictions


def replace_file(file: Path, text: str) -> None:
    """Leaves either the old text or the new, whenever the process is killed."""
    with (new := file.with_suffix(".new")).open("w") as stream:
        stream.write(text)
        stream.flush()
        os.fsync(stream.fileno())
    new.replace(file)
