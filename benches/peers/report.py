"""The results as a Markdown table, with Belay held against its targets."""

from __future__ import annotations

import os
import statistics
from collections import defaultdict
from dataclasses import dataclass, field
from typing import NamedTuple


class Row(NamedTuple):
    reading: str
    label: str
    target: float | None = None  # the most that Belay's median may be, as a share of the best peer's


ROWS = {  # by measurement
    "launch": [Row("launch_ms", "Launch to typed key shown, ms", 0.15)],
    "idle": [
        Row("idle_pss_mb", "Idle PSS, MB", 0.25),
        Row("idle_anonymous_mb", "Of that, anonymous, MB"),
        Row("idle_cpu_pct", "Idle CPU, % of a core"),
        Row("key_idle_p50_ms", "Key to echo, idle, p50 ms"),
        Row("key_idle_p99_ms", "Key to echo, idle, p99 ms"),
    ],
    "typing": [
        Row("key_streaming_p50_ms", "Key to echo, streaming, p50 ms"),
        Row("key_streaming_p99_ms", "Key to echo, streaming, p99 ms", 0.3),
    ],
    "stream": [
        Row("stream_cpu_s", "200 KB answer: CPU, s", 0.18),
        Row("stream_peak_pss_mb", "200 KB answer: peak PSS, MB", 0.21),
        Row("stream_terminal_kb", "200 KB answer: terminal output, KB"),
        Row("stream_lag_ms", "200 KB answer: last delta to screen, ms"),
        Row("stream_total_s", "200 KB answer: request to screen, s (floor 10)"),
    ],
    "one_turn": [
        Row("one_turn_ms", "Headless turn, ms", 0.25),
        Row("first_request_bytes", "First request, bytes"),
        Row("first_request_tokens", "First request, bytes/4"),
    ],
    "rounds": [Row("round_ms", "Per tool round, ms", 0.35)],
    "floors": [
        Row("floor_load_ms", "Floor: loading the program, for `--version`, ms"),
        Row("floor_git_ms", "Floor: `git status`, ms"),
        Row("floor_command_ms", "Floor: a round's command, ms"),
        Row("floor_model_ms", "Floor: a request to the scripted model, ms"),
        Row("floor_sync_ms", "Floor: one synced page, ms"),
    ],
}


@dataclass
class Result:
    version: str = "?"
    samples: dict[str, list[float]] = field(default_factory=lambda: defaultdict(list))  # by reading
    failures: dict[str, str] = field(default_factory=dict)  # by measurement, which is then not tried again

    def median(self, reading: str) -> float | None:
        samples = self.samples.get(reading)
        return statistics.median(samples) if samples else None


def markdown(results: dict[str, Result], measurements: list[str], load: list[float]) -> str:
    compared = "belay" in results and len(results) > 1
    heads = [f"{agent} {result.version}" for agent, result in results.items()]
    heads += ["belay / best peer", "Target"] if compared else []
    table = [["Median", *heads], ["---", *["---:"] * len(heads)]]
    for measurement in measurements:
        for row in ROWS[measurement]:
            medians = {agent: result.median(row.reading) for agent, result in results.items()}
            verdict = _against_target(medians, row.target) if compared else []
            table.append([row.label, *map(_figure, medians.values()), *verdict])

    lines = [f"| {' | '.join(cells)} |" for cells in table]
    lines.append(f"\n{os.cpu_count()} cores; load average {min(load):.1f} to {max(load):.1f} during the run.\n")
    for agent, result in results.items():
        if runs := result.samples.get("key_streaming_p99_ms"):
            lines.append(f"- {agent}, p99 while streaming in each run: {', '.join(map(_figure, runs))} ms")
        lines += [f"- {agent}, {name}: {why.splitlines()[0]}" for name, why in result.failures.items()]
    return "\n".join(lines) + "\n"


def _figure(median: float | None) -> str:
    if median is None:
        return "n/a"
    return f"{median:,.0f}" if median >= 100 else f"{median:.1f}"


def _against_target(medians: dict[str, float | None], target: float | None) -> list[str]:
    """The ratio's cell and the target's. Lower is better on every row."""
    if target is None:
        return ["", ""]
    belay = medians["belay"]
    peers = [median for agent, median in medians.items() if agent != "belay" and median is not None]
    if belay is None or not peers:
        return ["n/a", f"{target}, not measured"]
    best = min(peers)
    return [f"{belay / best:.3f}" if best else "n/a", f"{target}, {'met' if belay <= target * best else 'missed'}"]
