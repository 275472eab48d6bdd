"""Belay as an agent for Harbor: `harbor run --agent belay_harbor:Belay`. See docs/benchmarks.md."""

import asyncio
import shlex
import tomllib
from typing import Any, Literal, override

import tomli_w
from harbor.agents.agent_auth_resolution import (
    PROVIDERS,
    ModelConnectionSpec,
    ResolvedModelConnection,
    require_api_key_for_default_endpoint,
)
from harbor.agents.capabilities import AgentCapabilities
from harbor.agents.installed import base
from harbor.agents.options import InstalledAgentOptions
from harbor.environments.base import BaseEnvironment
from harbor.models.agent.context import AgentContext
from harbor.models.model_api_format import ModelApiFormat
from pydantic import Field, FilePath

from outcome import Outcome

PROGRAM = "/installed-agent/belay"
HOME = "/installed-agent/belay-home"
EVENTS, LOG = "belay.jsonl", "belay.log"
PROFILE, KEY_VARIABLE = "harbor", "BELAY_HARBOR_API_KEY"
GRACE_SECONDS = 10

# Belay's provider type for each API. The names in OWN_TYPES are Belay's as well as Harbor's.
OWN_TYPES = ("ollama", "openrouter")
TYPES = {
    ModelApiFormat.OPENAI_CHAT_COMPLETIONS: "openai",
    ModelApiFormat.OPENAI_RESPONSES: "openai-responses",
    ModelApiFormat.ANTHROPIC_MESSAGES: "anthropic",
    ModelApiFormat.GOOGLE_GENERATE_CONTENT: "google",
}

# Harbor decides by an error's class whether to retry a trial, and whether its reward counts.
ERRORS: dict[str | None, type[Exception]] = {
    "auth": base.AgentAuthenticationError,
    "rate_limit": base.ApiRateLimitError,
    "context_overflow": base.ContextWindowExceededError,
    "model_not_found": base.ModelNotFoundError,
    "invalid_request": base.UnknownApiError,
    "server": base.ApiInternalServerError,
    "network": base.NetworkConnectionError,
    "timeout": base.ApiResponseStalledError,
    "empty_reply": base.UnknownApiError,
    "refusal": base.AgentSafetyRefusalError,
    "output_limit": base.OutputTokenExceededError,
    "config": base.UnsupportedModelParametersError,
}


class BelayOptions(InstalledAgentOptions):
    binary: FilePath = Field(description="A build of Belay that runs in the task's container.")
    flags: str = Field(default="", description="More flags for `belay agent`, quoted as for a shell.")
    config: FilePath | None = Field(default=None, description="A config.toml for Belay.")
    reasoning_effort: Literal["auto", "low", "medium", "high", "max"] | None = None


class Belay(base.BaseInstalledAgent):
    capabilities = AgentCapabilities(base_url=True, native_config=True, native_web_tools=True, reasoning_effort=True)
    MODEL_CONNECTION = ModelConnectionSpec(supported_api_formats=list(TYPES), inject_default_base_url=True)
    options_model = BelayOptions
    options: BelayOptions

    @staticmethod
    @override
    def name() -> str:
        return "belay"

    @classmethod
    @override
    def check_model_credentials(cls, connection: ResolvedModelConnection, **_: Any) -> None:
        require_api_key_for_default_endpoint(connection, cls.name())

    @override
    def get_version_command(self) -> str:
        return f"{PROGRAM} --version"

    @override
    def parse_version(self, stdout: str) -> str:
        return stdout.strip().removeprefix("belay ")

    @override
    async def install(self, environment: BaseEnvironment) -> None:
        await self.ensure_system_dependencies(environment, ("ca_certificates",))
        await environment.upload_file(self.options.binary, PROGRAM)
        # A build for another processor or a newer C library fails here, with the cause.
        await self.exec_as_root(environment, f"chmod 755 {PROGRAM} && {PROGRAM} --version")

    @override
    async def configure(self, environment: BaseEnvironment) -> None:
        await self.exec_as_root(environment, f"mkdir -p {HOME}")
        await self._upload(environment, "config.toml", tomli_w.dumps(self._settings()))

    @override
    async def run(self, instruction: str, environment: BaseEnvironment, context: AgentContext) -> None:
        await self._upload(environment, "task", self.render_instruction(instruction))
        if environment.default_user is not None:
            await self.exec_as_root(environment, f"chown -R {shlex.quote(str(environment.default_user))} {HOME}")
        events, log = (shlex.quote(str(self.environment_logs_dir / name)) for name in (EVENTS, LOG))
        command = f"echo $$ >{HOME}/pid && exec {shlex.join(self._command())} <{HOME}/task >{events} 2>{log}"
        variables = {"BELAY_HOME": HOME, "BELAY_KEYRING": "off"}
        if key := self.model_connection.api_key:
            variables[KEY_VARIABLE] = key
        try:
            status = (await environment.exec(command, env=variables)).return_code
        except asyncio.CancelledError:
            await self._stop(environment)
            raise

        if status in (1, 2):
            ending = await environment.exec(f"tail -n 20 {events}")
            outcome = Outcome.parse(f"{ending.stdout or ''}\n".encode())
            raise ERRORS.get(outcome.error_kind, base.NonZeroAgentExitCodeError)(outcome.error_message or f"see {LOG}")
        # After status 3, 4 or 5, the agent has done what it could within its budget and its approvals.
        if status not in (0, 3, 4, 5):
            raise base.NonZeroAgentExitCodeError(f"Belay ended with status {status}: see {LOG}")

    @override
    def populate_context_post_run(self, context: AgentContext) -> None:
        if (events := self.logs_dir / EVENTS).exists():
            outcome = Outcome.parse(events.read_bytes())
            context.n_input_tokens, context.n_cache_tokens = outcome.input_tokens, outcome.cached_tokens
            context.n_output_tokens, context.cost_usd = outcome.output_tokens, outcome.cost
            context.metadata = {"reason": outcome.reason}

    def _settings(self) -> dict[str, Any]:
        """The user's config, with a profile for Harbor's model. The user's own keys in that profile are kept."""
        connection = self.model_connection
        if not connection.model_id:
            raise ValueError("name a model with --model PROVIDER/MODEL")
        vendor = PROVIDERS.get(connection.provider or "")
        api = connection.model_api_format or (vendor and vendor.default_api_format)
        is_own = connection.provider in OWN_TYPES and not connection.model_api_format
        url = connection.execution_base_url
        if not (is_own or (api and url)):
            raise ValueError(f"give --base-url and --api-format: Harbor knows no server or API for {self.model_name}")

        profile = {"type": TYPES[api] if api and not is_own else connection.provider, "model": connection.model_id}
        if url:
            profile["base_url"] = url
        if connection.api_key:
            profile["api_key_env"] = KEY_VARIABLE
        settings = tomllib.loads(self.options.config.read_text()) if self.options.config else {}
        settings.setdefault("providers", {}).setdefault(PROFILE, {}).update(profile)
        return settings

    def _command(self) -> list[str]:
        # The container is the sandbox, and nobody will rewind.
        command = [PROGRAM, "agent", "--json", "--yes", "--no-observe", "--provider", PROFILE]
        if self.options.disable_web_search:
            command.append("--no-web")
        if self.options.reasoning_effort:
            command += ["--effort", self.options.reasoning_effort]
        return command + shlex.split(self.options.flags)

    async def _upload(self, environment: BaseEnvironment, name: str, text: str) -> None:
        await self._upload_config_text(environment, content=text, remote_path=f"{HOME}/{name}", filename=name)

    async def _stop(self, environment: BaseEnvironment) -> None:
        """Ends Belay, which Harbor's time-out would leave working and spending while the verifier runs."""
        await environment.exec(
            f"pid=$(cat {HOME}/pid) && kill $pid && "
            f"for _ in $(seq {GRACE_SECONDS}); do sleep 1; kill -0 $pid || exit 0; done && kill -9 $pid"
        )
