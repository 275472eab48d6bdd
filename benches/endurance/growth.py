"""Runs each load at two sizes, and prints a table of both readings and their ratio."""

from __future__ import annotations

import sys
from pathlib import Path

import loads
from site_under_test import open_site

SIZES = {
    "resume": (loads.resume, "messages", 5_000, 50_000),
    "rounds": (loads.rounds, "tool rounds", 200, 2_000),
    "files": (loads.files, "files", 10_000, 100_000),
    "instances": (loads.instances, "instances", 1, 8),
}


def figure(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.2g}" if value < 1 else f"{value:.1f}"


def main() -> None:
    program, names = Path(sys.argv[1]).absolute(), sys.argv[2:] or list(SIZES)
    if unknown := set(names) - set(SIZES):
        sys.exit(f"there is no load {', '.join(unknown)}: choose from {', '.join(SIZES)}")
    print("| Load | Measure | Usual | Large | Growth |\n|---|---|--:|--:|--:|")
    for name in names:
        load, unit, *sizes = SIZES[name]
        readings = []
        for size in sizes:
            with open_site(program) as site:
                readings.append(load(site, size))
        label = f"{sizes[0]:,} and {sizes[1]:,} {unit}"
        for measure, usual in readings[0].items():
            large = readings[1][measure]
            print(f"| {label} | {measure} | {figure(usual)} | {figure(large)} | {large / usual:.1f} |", flush=True)
            label = ""


if __name__ == "__main__":
    main()
