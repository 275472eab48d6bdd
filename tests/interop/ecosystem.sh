#!/usr/bin/env bash
# Sourced by `run`: the reference MCP servers, the conformance suite and the ACP SDK.

need curl curl
need npm npm
# The conformance suite needs Node.js 22.
if [[ ! -x $BELAY_INTEROP/node/bin/node ]]; then
    if (($(node -p 'parseInt(process.versions.node)') >= 22)); then
        mkdir -p "$BELAY_INTEROP/node/bin" && ln -s "$(command -v node)" "$BELAY_INTEROP/node/bin/node"
    else
        micromamba create -qy -p "$BELAY_INTEROP/node" -c conda-forge 'nodejs=22'
    fi
fi
npm install --silent --ignore-scripts --save-exact --prefix "$BELAY_INTEROP/mcp" \
    @modelcontextprotocol/server-everything@2026.8.31 @modelcontextprotocol/server-filesystem@2026.8.31 \
    @modelcontextprotocol/conformance@0.1.16 @agentclientprotocol/sdk@2.14.0 \
    typescript@5.9.3 @types/node@22.19.0 oxlint@1.30.0 mocha@11.7.1

cp tests/interop/editor.mjs "$BELAY_INTEROP/mcp/"
(
    cd "$BELAY_INTEROP/mcp" || exit
    export PATH=$BELAY_INTEROP/node/bin:$PWD/node_modules/.bin:$PATH
    oxlint --deny-warnings editor.mjs
    tsc --noEmit --allowJs --checkJs --strict --skipLibCheck --module nodenext editor.mjs
)
