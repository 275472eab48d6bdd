"""Whole Harbor trials, with the real Belay and a scripted model."""

import asyncio
import json
import os
import subprocess
import sys
import threading
from pathlib import Path

import pytest
import stand_in
from harbor.agents.factory import AgentFactory
from harbor.models.agent.context import AgentContext
from harbor.models.trial.config import AgentConfig, EnvironmentConfig, TaskConfig, TrialConfig
from harbor.trial.trial import Trial

import scripted_model
from belay_harbor import Belay
from scripted_model import ScriptedModel
from turns import Call, Reply

BELAY = os.environ["BELAY"]
INSTRUCTION = "--help 'a' \"b\" $(touch /app/ran) `touch /app/ran` $HOME \\n é\n" + "long line\n" * 15_000 + "The end."
KEYS = {"ANTHROPIC_API_KEY": "dummy-anthropic", "OPENAI_API_KEY": "dummy-openai", "GEMINI_API_KEY": "dummy-gemini"}
PRICES = "[providers.harbor]\nprices.m = { input = 1000, output = 5000 }\n"


def shell(command):
    return Reply(calls=[Call("run_command", {"command": command})])


@pytest.fixture(autouse=True)
def sent_keys(monkeypatch):
    """Sets three vendors' keys, and collects those that the model's server is sent."""
    sent = set()

    def serve(handler):
        sent.update(key for key in KEYS.values() if key in str(handler.headers))
        handler._serve()

    monkeypatch.setattr(scripted_model._Handler, "do_POST", serve)
    for name, key in KEYS.items():
        monkeypatch.setenv(name, key)
    return sent


def write_task(folder, check, instruction="Write it."):
    for name, text in {
        "instruction.md": instruction,
        "task.toml": "",
        "environment/Dockerfile": "FROM scratch\n",
        "tests/test.sh": f"#!/bin/bash\nif {check}; then echo 1; else echo 0; fi >/logs/verifier/reward.txt\n",
        "prices.toml": PRICES,
    }.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    return folder


def agent_config(model="anthropic/m", **kwargs):
    kwargs = {"binary": BELAY} | kwargs
    return AgentConfig(import_path="belay_harbor:Belay", model_name=model, kwargs=kwargs)


def run_trial(folder, check, **agent):
    task = write_task(folder / "task", check)
    config = TrialConfig(
        task=TaskConfig(path=task),
        trials_dir=folder / "trials",
        agent=agent_config(config=str(task / "prices.toml"), **agent),
        environment=EnvironmentConfig(import_path="stand_in:StandIn"),
    )

    async def run():
        return await (await Trial.create(config)).run()

    return asyncio.run(run())


def test_the_documented_command_gets_a_reward_with_tokens_and_cost(tmp_path, sent_keys):
    task = write_task(
        tmp_path / "task", "grep -q PATH= /app/env && ! grep dummy- /app/env && [ ! -e ran ]", INSTRUCTION
    )
    with ScriptedModel([shell("env | sed 's/^/ /' >env"), Reply("Done.")]) as model:
        command = [Path(sys.executable).with_name("harbor"), "run", "--path", task, "--jobs-dir", tmp_path / "jobs"]
        command += ["--agent", "belay_harbor:Belay", "--model", "anthropic/m", "--base-url", model.url]
        command += ["--ak", f"binary={BELAY}", "--ak", f"config={task}/prices.toml", "--ak", "flags=--max-cost 2"]
        subprocess.run([*command, "--env", "stand_in:StandIn"], check=True, stdin=subprocess.DEVNULL)

    (file,) = tmp_path.glob("jobs/*/*/result.json")
    result = json.loads(file.read_text())
    assert result["exception_info"] is None
    assert result["verifier_result"]["rewards"] == {"reward": 1}
    used = result["agent_result"]
    assert (used["n_input_tokens"], used["n_cache_tokens"], used["n_output_tokens"]) == (200, 0, 20)
    assert used["cost_usd"] == pytest.approx(0.3)
    assert result["agent_info"]["version"] in subprocess.check_output([BELAY, "--version"], text=True, env={})
    assert INSTRUCTION in [part["text"] for part in model.turn_requests[0].json["messages"][0]["content"]]
    assert sent_keys == {"dummy-anthropic"}
    assert not any(b"dummy-" in file.read_bytes() for file in tmp_path.glob("jobs/**/*") if file.is_file())


@pytest.mark.parametrize(
    ("name", "options", "route", "key"),
    [
        ("openai/m", {}, "/chat/completions", "dummy-openai"),
        ("openai/m", {"model_api_format": "openai_responses"}, "/responses", "dummy-openai"),
        ("gemini/m", {}, "/models/m:streamGenerateContent", "dummy-gemini"),
    ],
)
def test_each_api_is_reached_and_only_its_key_enters_the_container(tmp_path, sent_keys, name, options, route, key):
    stand_in.VALUES.clear()
    with ScriptedModel([shell("touch a"), Reply("Done.")]) as model:
        result = run_trial(tmp_path, "[ -e /app/a ]", model=name, base_url=model.url, **options)
    assert result.verifier_result.rewards == {"reward": 1}
    assert stand_in.VALUES & set(KEYS.values()) == {key}
    assert route in model.turn_requests[0].path
    assert sent_keys == {key}


@pytest.mark.parametrize(
    ("name", "kind", "url"),
    [
        ("anthropic/m", "anthropic", "https://api.anthropic.com"),
        ("openrouter/vendor/m", "openrouter", "https://openrouter.ai/api/v1"),
        ("groq/m", "openai", "https://api.groq.com/openai/v1"),
    ],
)
def test_a_vendor_needs_no_base_url(tmp_path, name, kind, url):
    agent = AgentFactory.create_agent_from_config(agent_config(name), logs_dir=tmp_path)
    profile = agent._settings()["providers"]["harbor"]
    assert (profile["type"], profile["base_url"], profile["model"]) == (kind, url, name.partition("/")[2])


def test_bad_options_are_refused(tmp_path):
    with pytest.raises(ValueError, match="binary: Path does not point to a file"):
        AgentFactory.create_agent_from_config(agent_config(binary="missing"), logs_dir=tmp_path)
    with pytest.raises(ValueError, match="give --base-url and --api-format"):
        AgentFactory.create_agent_from_config(agent_config("unknown/m"), logs_dir=tmp_path)._settings()


def test_a_spent_budget_is_graded_like_any_end(tmp_path):
    with ScriptedModel([shell("touch a"), Reply("Done.")]) as model:
        result = run_trial(tmp_path, "[ -e /app/a ]", base_url=model.url, flags="--max-turns 1")
    assert result.exception_info is None
    assert result.agent_result.metadata == {"reason": "budget"}
    assert result.verifier_result.rewards == {"reward": 1}


@pytest.mark.parametrize(
    ("options", "cause"),
    [({}, "the script is spent"), ({"flags": "--bogus"}, "--bogus")],
)
def test_a_failure_of_the_server_or_the_setup_is_no_valid_miss(tmp_path, options, cause):
    with ScriptedModel() as model:
        error = run_trial(tmp_path, "false", base_url=model.url, **options).exception_info
    assert cause in error.exception_message
    assert not error.policy.has_valid_reward


def test_a_build_that_does_not_run_ends_the_trial_at_once(tmp_path):
    result = run_trial(tmp_path, "true", binary="/bin/false")
    assert "--version" in result.exception_info.exception_message
    assert result.agent_execution is None


def test_belay_has_ended_before_a_timed_out_trial_is_verified(tmp_path, monkeypatch):
    stalled, run = threading.Event(), Belay.run

    def stall_second_request(_):
        if model.turn_requests:
            stalled.set()
            return Reply("Slow." * 1000, pace=1)

    async def time_out_when_stalled(*arguments, **keywords):
        running = asyncio.create_task(run(*arguments, **keywords))
        await asyncio.to_thread(stalled.wait, 300)
        await asyncio.wait_for(running, 0)

    monkeypatch.setattr(Belay, "run", time_out_when_stalled)
    with ScriptedModel([shell("true")], aside=stall_second_request) as model:
        result = run_trial(tmp_path, "! kill -0 $(cat /installed-agent/*/pid)", base_url=model.url)
    assert result.exception_info.exception_type == "AgentTimeoutError"
    assert result.verifier_result.rewards == {"reward": 1}
    assert result.agent_result.cost_usd >= 0.15


def test_tokens_are_counted_if_belay_was_killed(tmp_path):
    usage = json.dumps({"type": "usage", "input": 10, "cached": 4, "output": 3})
    (tmp_path / "belay.jsonl").write_text(f"{usage}\n{usage}\n{usage[:9]}")
    AgentFactory.create_agent_from_config(agent_config(), tmp_path).populate_context_post_run(used := AgentContext())
    assert (used.n_input_tokens, used.n_cache_tokens, used.n_output_tokens, used.cost_usd) == (20, 8, 6, None)
