"""Has Belay solve SWE-bench instances, and writes OUT/predictions.jsonl for swebench to grade.

    python benches/scores/predict.py PROGRAM DATASET OUT --env ANTHROPIC_API_KEY -- --provider anthropic -m MODEL

What follows `--` goes to `belay agent`. The same command goes on with an interrupted run. See docs/benchmarks.md.
"""

import argparse
import hashlib
import os
import re
import shutil
import subprocess
import sys
import tempfile
from dataclasses import asdict
from pathlib import Path

from datasets.config import HF_DATASETS_CACHE
from huggingface_hub.constants import HF_HUB_CACHE
from swebench.harness.utils import load_swebench_dataset
from swebench.types import SWEbenchInstance

from checkout import Checkout
from predictions import Predictions, RunError, open_predictions
from solver import Solver

TASK = """\
Resolve the issue below by changing the project in this folder. Nobody can answer questions. \
There is no network, and the project's dependencies may not be installed.

"""
# These errors are the model's own, so its patch stands. After any other, the instance has not had a fair try.
MODEL_ERRORS = ("context_overflow", "no_progress", "output_limit", "refusal")
# These would fail every instance alike.
SETUP_ERRORS = ("auth", "config", "model_not_found")
MODEL_VARIABLES = ("BELAY_PROVIDER", "BELAY_MODEL", "BELAY_EFFORT", "BELAY_WITH")
# The fields that become paths and arguments.
FORMS = {"instance_id": r"\w[\w.-]*", "repo": r"\w[\w.-]*/[\w.-]+", "base_commit": r"[0-9a-f]{40}"}


def parse_options(arguments: list[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("program", metavar="PROGRAM", help="the belay program")
    parser.add_argument("dataset", metavar="DATASET", help="a dataset's name, or a .json, .jsonl or .parquet file")
    parser.add_argument("out", type=Path, metavar="OUT", help="the folder for the predictions and logs")
    parser.add_argument("--split", default="test", help="the dataset's split (default: test)")
    parser.add_argument("--only", action="append", metavar="ID", help="run this instance; repeatable")
    parser.add_argument("--name", default="belay", help="the name in swebench's report (default: belay)")
    parser.add_argument("--repos", default="https://github.com", metavar="URL", help="a URL or folder with OWNER/NAME")
    parser.add_argument("--timeout", type=float, default=1800, metavar="S", help="seconds for each (default: 1800)")
    parser.add_argument("--config", type=Path, metavar="FILE", help="the config.toml to give Belay")
    parser.add_argument("--env", action="append", default=[], metavar="NAME", help="pass this variable on; repeatable")

    split = arguments.index("--") if "--" in arguments else len(arguments)
    options = parser.parse_args(arguments[:split], argparse.Namespace(flags=arguments[split + 1 :]))
    if missing := [program for program in (options.program, "git", "bwrap") if not shutil.which(program)]:
        parser.error(f"not a program: {', '.join(missing)}")
    if options.config and not options.config.is_file():
        parser.error(f"{options.config} is not a file")
    if unset := [name for name in options.env if name not in os.environ]:
        parser.error(f"not set: {', '.join(unset)}")
    if options.timeout <= 0:
        parser.error("--timeout must be above 0")
    if (repos := Path(options.repos.removeprefix("file://"))).is_dir():
        options.repos = str(repos.resolve())
    return options


def load_instances(options: argparse.Namespace) -> list[SWEbenchInstance]:
    try:
        instances = load_swebench_dataset(options.dataset, options.split, options.only)
    except (KeyError, OSError, ValueError) as error:
        raise RunError(f"cannot load {options.dataset}: {error}") from None
    for instance in instances:
        for field, form in (FORMS | {"problem_statement": r"(?s).+"}).items():
            if not isinstance(value := instance.get(field), str) or not re.fullmatch(form, value):
                raise RunError(f"the instance {instance['instance_id']!r} has a bad {field}: {value!r}")
    return instances


def predict(instance: SWEbenchInstance, solver: Solver, predictions: Predictions, options: argparse.Namespace) -> str:
    """Adds the instance's prediction if it had a fair try, and returns how that ended."""
    logs = options.out / "logs" / instance["instance_id"]
    with tempfile.TemporaryDirectory(prefix="belay-swebench-") as scratch:
        checkout = Checkout(Path(scratch).resolve())
        checkout.start(f"{options.repos}/{instance['repo']}", instance["base_commit"])
        outcome = solver.solve(TASK + instance["problem_statement"], checkout.project, checkout.root, logs)
        if outcome.error_kind in SETUP_ERRORS:
            raise RunError(outcome.error_message)
        if outcome.reason in (None, "interrupted"):
            return f"no prediction: Belay did not finish; see {logs / 'belay.log'}"
        if outcome.error_kind and outcome.error_kind not in MODEL_ERRORS:
            return f"no prediction: {outcome.error_message}"
        prediction = {"instance_id": instance["instance_id"], "model_name_or_path": options.name}
        predictions.add(prediction | {"model_patch": checkout.finish(), "belay": asdict(outcome)})
    return outcome.error_kind or str(outcome.reason)


def main(arguments: list[str]) -> int:
    options = parse_options(arguments)
    instances = load_instances(options)
    solver = Solver(
        program=Path(shutil.which(options.program) or options.program).resolve(),
        flags=options.flags,
        variables={name: os.environ[name] for name in options.env},
        config=options.config,
        timeout=options.timeout,
        hidden=list(map(Path, (options.dataset, HF_DATASETS_CACHE, HF_HUB_CACHE, options.repos, options.out))),
    )
    settings = {name: getattr(options, name) for name in ("dataset", "split", "name", "flags")}
    # These may choose the model too. The config may hold a secret, so only its hash is stored.
    settings["config"] = options.config and hashlib.sha256(options.config.read_bytes()).hexdigest()
    settings["variables"] = {name: os.environ[name] for name in options.env if name in MODEL_VARIABLES}
    with open_predictions(options.out, settings) as predictions:
        try:
            solver.check_sandbox()
        except subprocess.CalledProcessError as error:
            raise RunError(f"bubblewrap does not work here: {error.stderr.decode().strip()}") from None
        for instance in instances:
            if instance["instance_id"] in predictions.ids:
                continue
            try:
                ending = predict(instance, solver, predictions, options)
            except subprocess.CalledProcessError as error:
                ending = f"no prediction: git failed: {error.stderr.decode(errors='replace').strip()}"
            print(f"{instance['instance_id']}: {ending}", file=sys.stderr)
        wanted = {instance["instance_id"] for instance in instances}
        print(f"{len(wanted & predictions.ids)} of {len(wanted)} instances have a prediction in {predictions.file}")
        return 0 if wanted <= predictions.ids else 1


if __name__ == "__main__":
    try:
        sys.exit(main(sys.argv[1:]))
    except RunError as error:
        sys.exit(f"error: {error}")
    except KeyboardInterrupt:
        sys.exit(130)
