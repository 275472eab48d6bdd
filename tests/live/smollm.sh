# shellcheck shell=bash
# A real model on the loopback, for scripts to source: SmolLM2-1.7B, served by Ollama.
# The first use sets both up in a cache folder (7.5 GB), and needs micromamba. Every use needs curl.

readonly smollm_host=127.0.0.1:11556
readonly smollm_url=http://$smollm_host
readonly smollm_model=smollm2
readonly smollm_cache=${XDG_CACHE_HOME:-$HOME/.cache}/belay-live
readonly smollm_ollama=(
    env -i "HOME=$smollm_cache" OLLAMA_NO_CLOUD=1 "OLLAMA_HOST=$smollm_host" "$smollm_cache/ollama/bin/ollama"
)
smollm_server=

# Returns once $smollm_url serves $smollm_model. $1 is a scratch folder, for the log and the download.
serve_smollm() {
    local scratch=$1
    if curl -fs "$smollm_url" >/dev/null; then
        echo "$smollm_host is in use: is another run going on?" >&2
        return 1
    fi
    [[ -x $smollm_cache/ollama/bin/ollama ]] ||
        micromamba create -qy -p "$smollm_cache/ollama" -c conda-forge 'ollama=0.24.*=cpu*'
    "${smollm_ollama[@]}" serve >"$scratch/ollama.log" 2>&1 &
    smollm_server=$!
    curl -fs --retry 30 --retry-connrefused --retry-delay 1 "$smollm_url" >/dev/null
    "${smollm_ollama[@]}" show "$smollm_model" >/dev/null 2>&1 || import_smollm "$scratch"
}

# Does nothing unless serve_smollm started a server, so it suits an exit trap.
stop_smollm() {
    [[ -z $smollm_server ]] || kill "$smollm_server" 2>/dev/null || true
}

import_smollm() {
    local scratch=$1 file
    for file in config.json tokenizer.json tokenizer_config.json special_tokens_map.json model.safetensors; do
        curl -fL --create-dirs -o "$scratch/smol/$file" \
            "https://huggingface.co/HuggingFaceTB/SmolLM2-1.7B-Instruct/resolve/main/$file"
    done
    echo 'FROM ./smol' >"$scratch/Modelfile"
    "${smollm_ollama[@]}" create imported -q q8_0 -f "$scratch/Modelfile"
    name_tokenizer "$scratch" imported
    "${smollm_ollama[@]}" rm imported
}

# Ollama's import falls back on a tokenizer that parts every symbol from the space before it. The model has never seen
# code cut that way, and answers with doubled spaces.
name_tokenizer() {
    local scratch=$1 weights
    weights=$("${smollm_ollama[@]}" show --modelfile "$2" | sed -n 's/^FROM //p')
    micromamba create -qy -p "$scratch/gguf" -c conda-forge 'gguf=0.17.*'
    "$scratch/gguf/bin/gguf-new-metadata" --force --pre-tokenizer smollm "$weights" "$scratch/smol.gguf"
    cat >"$scratch/Modelfile" <<'END'
FROM ./smol.gguf
TEMPLATE """{{- range .Messages }}<|im_start|>{{ .Role }}
{{ .Content }}<|im_end|>
{{ end }}<|im_start|>assistant
"""
PARAMETER stop <|im_end|>
END
    "${smollm_ollama[@]}" create "$smollm_model" -f "$scratch/Modelfile"
}
