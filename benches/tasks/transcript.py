"""Reads what `belay agent --json` printed."""

import json
from dataclasses import dataclass
from pathlib import Path


@dataclass
class Transcript:
    requests: int = 0  # Those that reported their usage, which a failed one does not.
    input_tokens: int = 0
    output_tokens: int = 0
    cost: float | None = None
    answer: str = ""
    error_message: str = ""
    ending: str | None = None  # None if the stream stops short.


def read_transcript(file: Path) -> Transcript:
    transcript = Transcript()
    last_error = "unknown"
    # What follows the last newline is empty, or was cut short when Belay was killed.
    for line in file.read_bytes().split(b"\n")[:-1]:
        event = json.loads(line)
        match event["type"]:
            case "usage":
                transcript.requests += 1
                transcript.input_tokens += event["input"]
                transcript.output_tokens += event["output"]
            case "error":
                last_error = event["kind"]
                transcript.error_message = event["message"]
            case "done":
                transcript.cost = event["cost"]
                transcript.answer = event["answer"]
                transcript.ending = f"error: {last_error}" if event["reason"] == "error" else event["reason"]
    return transcript
