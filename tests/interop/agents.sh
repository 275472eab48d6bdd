#!/usr/bin/env bash
# Sourced by `run`, after Node.js 22 is there: Claude Code, Codex, Gemini CLI and opencode.

need ip iproute2
need rg ripgrep
agents=(@anthropic-ai/claude-code@2.1.358 @openai/codex@0.177.4 @google/gemini-cli@0.72.0 opencode-ai@1.19.5)
installed=$BELAY_INTEROP/agents/installed
if [[ $(cat "$installed" 2>/dev/null) != "${agents[*]}" ]]; then
    # Their install scripts put the native programs in place.
    PATH=$BELAY_INTEROP/node/bin:$PATH npm install --prefix "${installed%/*}" --no-audit --no-fund "${agents[@]}"
    echo "${agents[*]}" >"$installed"
fi

"$BELAY_INTEROP/node/bin/node" "$BELAY_INTEROP/mcp/node_modules/.bin/oxlint" --deny-warnings src/agent/external/launch/opencode.mjs

# Runs a command in a network namespace that has only loopback.
offline() {
    unshare --map-root-user --net sh -c 'ip link set lo up && exec "$@"' sh "$@"
}
