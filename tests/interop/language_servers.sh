#!/usr/bin/env bash
# Sourced by `run`. Installs the language servers, which need Node.js 20 or later.

need npm npm
servers=(pyright@1.1.414 typescript-language-server@5.1.3 typescript@5.9.3)
installed=$BELAY_INTEROP/language-servers/installed
if [[ $(cat "$installed" 2>/dev/null) != "${servers[*]}" ]]; then
    npm install --prefix "${installed%/*}" --ignore-scripts --no-audit --no-fund "${servers[@]}"
    echo "${servers[*]}" >"$installed"
fi
