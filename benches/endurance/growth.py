"""Runs each load at growing sizes, and prints a table of the readings."""

from __future__ import annotations

import sys
from pathlib import Path

import loads
from site_under_test import open_site

SIZES = {
    "resume": (loads.resume, "turns", [100, 1_000, 10_000]),
    "rounds": (loads.rounds, "tool rounds", [200, 2_000]),
    "files": (loads.files, "files", [1_000, 10_000, 100_000]),
    "after": (loads.after_a_step, "changed files", [20, 2_000, 20_000]),
    "preview": (loads.preview, "changed files", [2_000, 20_000]),
    "wipe": (loads.wipe, "files", [2_000, 20_000]),
    "processes": (loads.processes, "background processes", [10, 100]),
    "instances": (loads.instances, "instances", [1, 8]),
}


def figure(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.2g}" if value < 1 else f"{value:.1f}"


def main() -> None:
    program, names = Path(sys.argv[1]).absolute(), sys.argv[2:] or list(SIZES)
    if unknown := set(names) - set(SIZES):
        sys.exit(f"there is no load {', '.join(unknown)}: choose from {', '.join(SIZES)}")
    print("| Load | Measure | At each size |\n|---|---|--:|")
    for name in names:
        load, unit, sizes = SIZES[name]
        readings = []
        for size in sizes:
            with open_site(program) as site:
                readings.append(load(site, size))
        label = f"{' · '.join(f'{size:,}' for size in sizes)} {unit}"
        for measure in readings[0]:
            print(f"| {label} | {measure} | {' · '.join(figure(it[measure]) for it in readings)} |", flush=True)
            label = ""


if __name__ == "__main__":
    main()
