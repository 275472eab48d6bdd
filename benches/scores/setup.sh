#!/usr/bin/env bash
# Sourced: installs Harbor and swebench in $scores_env, with the Python 3.12 that Harbor needs.

# shellcheck source=benches/peers/setup.sh
source "$(dirname "${BASH_SOURCE[0]}")/../peers/setup.sh"
cache=${XDG_CACHE_HOME:-$HOME/.cache}/belay-scores
scores_env=$cache/env

from_uv() {
    from_conda_forge "$1" python=3.12 uv=0.12.21 &&
        "$1/bin/uv" pip install --quiet --no-cache --python "$1/bin/python" "${@:2}"
}

mapfile -t requirements <"$checkout/benches/scores/requirements.txt"
once from_uv "${scores_env##*/}" "${requirements[@]}"
