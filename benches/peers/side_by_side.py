"""Measures coding agents against one scripted model; writes results.json and results.md. Started by `run`."""

from __future__ import annotations

import argparse
import contextlib
import json
import os
import re
import signal
import socket
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import floors
import measurements
import report
from agents import RECIPES
from bench import Bench, open_bench
from report import ROWS, Result

QUICK = {"launch", "one_turn"}  # the others cost tens of seconds an agent
SKIPPED = {("jcode", "stream")}  # it reveals text at a pace of its own, so the answer would take minutes
SKIPPED |= {(agent, "floors") for agent in RECIPES if agent != "belay"}


def main() -> None:
    options = parse_options()
    out: Path = options.out or Path(tempfile.mkdtemp(prefix="side-by-side-"))
    (out / "screens").mkdir(parents=True, exist_ok=True)
    names = list(dict.fromkeys(options.only or ROWS))
    sys.setswitchinterval(0.0005)  # so that no thread holds up the one that stamps terminal output
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # clean up as on Ctrl+C

    results = {agent: Result() for agent in options.programs}
    load: list[float] = []
    with contextlib.ExitStack() as stack:
        benches = {agent: stack.enter_context(open_bench(agent, path)) for agent, path in options.programs.items()}
        for agent, bench in benches.items():
            warm_up(bench, results[agent])
        for run, name in schedule(names, options.runs, options.quick_samples):
            for agent, bench in benches.items():  # agents take turns, so that noise falls on all alike
                if name not in results[agent].failures and (agent, name) not in SKIPPED:
                    print(f"run {run}: {name}: {agent}", file=sys.stderr, flush=True)
                    measure_once(name, bench, results[agent], out / "screens" / f"{agent}-{name}.txt")
                    load.append(os.getloadavg()[0])
            data = {agent: vars(result) for agent, result in results.items()}
            (out / "results.json").write_text(json.dumps({"agents": data, "load": load}, indent=1))
            (out / "results.md").write_text(report.markdown(results, names, load))
    print(report.markdown(results, names, load), f"Written to {out}", sep="\n")


def parse_options() -> argparse.Namespace:
    """The options, with `programs` as a path for each chosen agent."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("programs", nargs="+", metavar="RECIPE=PROGRAM")
    parser.add_argument("--agent", action="append", choices=list(RECIPES), help="only this agent (repeatable)")
    parser.add_argument("--only", action="append", choices=list(ROWS), help="only this measurement (repeatable)")
    parser.add_argument("--runs", type=count, default=3)
    parser.add_argument("--quick-samples", type=count, default=5, help="samples of launch and one_turn in each run")
    parser.add_argument("--out", type=Path, help="directory for the results (default: a new temporary one)")
    options = parser.parse_args()

    given = {agent: Path(path).absolute() for agent, _, path in (word.partition("=") for word in options.programs)}
    options.programs = {agent: given.get(agent, Path()) for agent in options.agent or given}
    for agent, program in options.programs.items():
        if agent not in RECIPES or not program.is_file():
            parser.error(f"{agent}={program}: needs a known recipe and an existing program")
    if [name for _, name in socket.if_nameindex()] != ["lo"]:
        parser.error("agents phone home: run this in a network namespace with only loopback, as `run` does")
    return options


def count(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError("must be at least 1")
    return int(text)


def schedule(names: list[str], runs: int, quick_samples: int) -> Iterator[tuple[int, str]]:
    """The run and the measurement of each sample to take."""
    for run in range(1, runs + 1):
        for name in names:
            yield from [(run, name)] * (quick_samples if name in QUICK else 1)


def warm_up(bench: Bench, result: Result) -> None:
    """Get first-run work (caches, databases) out of the way; a failure here shows again later."""
    with contextlib.suppress(OSError, RuntimeError):
        version = re.search(r"\d+\.\d+\.\d+", bench.run(["--version"], measurements.PATIENCE)[1])
        result.version = version[0] if version else "?"
    for measure in (measurements.one_turn, measurements.launch):
        with contextlib.suppress(OSError, RuntimeError):
            measure(bench)
        bench.model.script.clear()


def measure_once(name: str, bench: Bench, result: Result, screen_file: Path) -> None:
    bench.terminal = None
    bench.model.script.clear()
    bench.model.requests.clear()
    measure = floors.measure if name == "floors" else getattr(measurements, name)
    try:
        for key, value in measure(bench).items():
            result.samples[key].append(value)
    except (OSError, RuntimeError) as error:  # TimeoutError is an OSError
        result.failures[name] = str(error)
    if bench.terminal:
        screen_file.write_text(bench.terminal.last_screen)


if __name__ == "__main__":
    main()
