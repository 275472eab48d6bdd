#!/usr/bin/env bash
# Sourced by a benchmark's `run`: installs what it needs, builds Belay, and isolates the run.

checkout=$(realpath "$(dirname "${BASH_SOURCE[0]}")/../..")
cache=${XDG_CACHE_HOME:-$HOME/.cache}/belay-peers

# once INSTALLER FOLDER PACKAGE...: fills $cache/FOLDER, unless it already has just these packages.
once() {
    local installer=$1 folder=$cache/$2
    shift 2
    [[ $(cat "$folder.installed" 2>/dev/null) == "$*" ]] && return
    echo "Installing $*" >&2
    rm -f "$folder.installed"
    "$installer" "$folder" "$@" >&2
    echo "$*" >"$folder.installed"
}

from_pip() { python3 -m venv "$1" && "$1/bin/pip" install --quiet --disable-pip-version-check "${@:2}"; }
from_conda_forge() { micromamba create --quiet --yes --override-channels -c conda-forge --prefix "$@"; }
# Install scripts must run: they put the native programs in place.
from_npm() { PATH=$cache/conda/bin:$PATH npm install --no-audit --no-fund --save-exact --prefix "$@"; }

# Provides $cache/venv/bin/python.
install_python() {
    local requirements
    mapfile -t requirements <"$checkout/benches/peers/requirements.txt"
    once from_pip venv "${requirements[@]}"
}

install_peers() {
    once from_conda_forge conda nodejs=22.22.3
    once from_npm npm @anthropic-ai/claude-code@2.1.358 @xai-official/grok@1.0.41 \
        @1jehuang/jcode-linux-x64@1.1.0 @earendil-works/pi-coding-agent@1.12.0
}

# Builds Belay in release, and prints where the program is.
build_belay() {
    cargo build --locked --release --manifest-path "$checkout/Cargo.toml" --message-format json-render-diagnostics |
        sed -n 's/.*"executable":"\([^"]*\)".*/\1/p'
}

# Becomes the command, with only loopback for a network and nothing of the caller's environment.
exec_isolated() {
    local namespaces=(--net)
    ((EUID == 0)) || namespaces+=(--map-root-user)
    PATH=$PATH:/usr/sbin exec unshare "${namespaces[@]}" sh -c 'ip link set lo up && exec "$@"' sh \
        env -i PATH="$cache/conda/bin:/usr/bin:/bin" LANG=C.UTF-8 "$@"
}
