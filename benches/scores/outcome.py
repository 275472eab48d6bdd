"""How a run of `belay agent --json` ended, and what it used."""

import json
from dataclasses import dataclass
from typing import Self


@dataclass
class Outcome:
    input_tokens: int = 0  # The cached ones are included.
    cached_tokens: int = 0
    output_tokens: int = 0
    cost: float | None = None
    reason: str | None = None  # None if the events stop short.
    error_kind: str | None = None  # Set only if an error ended the run.
    error_message: str = ""

    @classmethod
    def parse(cls, events: bytes) -> Self:
        outcome, last_error = cls(), {"kind": "other", "message": ""}
        # What follows the last newline is empty, or was cut short when Belay was killed.
        for event in map(json.loads, filter(None, events.split(b"\n")[:-1])):
            match event["type"]:
                case "usage":
                    outcome.input_tokens += event["input"]
                    outcome.cached_tokens += event["cached"]
                    outcome.output_tokens += event["output"]
                case "error":
                    last_error = event
                case "done":
                    outcome.reason, outcome.cost = event["reason"], event["cost"]
        if outcome.reason == "error":
            outcome.error_kind, outcome.error_message = last_error["kind"], last_error["message"]
        return outcome
