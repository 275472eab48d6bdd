name: Release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

defaults:
  run:
    shell: bash

jobs:
  version:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - name: Check that the tag matches Cargo.toml
        run: |
          version=$(python3 -c 'import tomllib; print(tomllib.load(open("Cargo.toml", "rb"))["package"]["version"])')
          if [[ $GITHUB_REF_NAME != "v$version" ]]; then
            echo "::error::The tag is $GITHUB_REF_NAME, but Cargo.toml has version $version"
            exit 1
          fi

  build:
    needs: version
    strategy:
      matrix:
        include:
          - { runner: ubuntu-24.04, target: x86_64-unknown-linux-gnu }
          - { runner: ubuntu-24.04-arm, target: aarch64-unknown-linux-gnu }
          - { runner: macos-15-intel, target: x86_64-apple-darwin }
          - { runner: macos-15, target: aarch64-apple-darwin }
    runs-on: ${{ matrix.runner }}
    env:
      TARGET: ${{ matrix.target }}
      BELAY: target/${{ matrix.target }}/release/belay
      BELAY_RELEASES: ${{ github.server_url }}/${{ github.repository }}/releases # for `belay update`
      RUSTUP_TOOLCHAIN: stable
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - name: Build
        run: |
          rustup toolchain install stable --profile minimal --no-self-update
          cargo build --locked --release --bin belay --target "$TARGET"
      - name: Smoke-test
        run: test "$("$BELAY" --version)" = "belay ${GITHUB_REF_NAME#v}"
      - name: Pack
        env:
          COPYFILE_DISABLE: 1 # keeps macOS's ._ files out of the archive
        run: |
          name=belay-$GITHUB_REF_NAME-$TARGET
          mkdir -p "$name/completions" "$name/man"
          cp "$BELAY" LICENSE README.md "$name"
          "$BELAY" completion bash >"$name/completions/belay.bash"
          "$BELAY" completion fish >"$name/completions/belay.fish"
          "$BELAY" completion zsh >"$name/completions/_belay"
          "$BELAY" man >"$name/man/belay.1"
          tar -czf "$name.tar.gz" "$name"
      - uses: actions/upload-artifact@v7
        with:
          name: ${{ matrix.target }}
          path: belay-*.tar.gz
          if-no-files-found: error

  publish:
    needs: build
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v8
        with:
          merge-multiple: true
      - name: Publish
        env:
          GH_TOKEN: ${{ github.token }}
          GH_REPO: ${{ github.repository }}
        run: |
          sha256sum belay-*.tar.gz >SHA256SUMS
          options=(--verify-tag --generate-notes --title "Belay ${GITHUB_REF_NAME#v}")
          [[ $GITHUB_REF_NAME != *-* ]] || options+=(--prerelease)
          gh release create "$GITHUB_REF_NAME" "${options[@]}" belay-*.tar.gz SHA256SUMS
