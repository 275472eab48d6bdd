name: Release

on:
  push:
    tags: ["v*"]
  workflow_dispatch: # a rehearsal, which publishes nothing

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
        if: github.event_name == 'push'
        run: |
          version=$(python3 -c 'import tomllib; print(tomllib.load(open("Cargo.toml", "rb"))["package"]["version"])')
          if [[ $GITHUB_REF_NAME != "v$version" ]]; then
            echo "::error::The tag is $GITHUB_REF_NAME, but Cargo.toml has version $version"
            exit 1
          fi

  test:
    needs: version
    uses: ./.github/workflows/test.yml

  build:
    needs: version
    strategy:
      matrix:
        include:
          # A program runs on the glibc that it was built with, and on later ones. AlmaLinux 8 has 2.28, from 2018.
          - { runner: ubuntu-24.04, target: x86_64-unknown-linux-gnu, container: "almalinux:8" }
          - { runner: ubuntu-24.04-arm, target: aarch64-unknown-linux-gnu, container: "almalinux:8" }
          - { runner: macos-15-intel, target: x86_64-apple-darwin }
          - { runner: macos-15, target: aarch64-apple-darwin }
    runs-on: ${{ matrix.runner }}
    container: ${{ matrix.container }}
    env:
      TARGET: ${{ matrix.target }}
      BELAY: target/${{ matrix.target }}/release/belay
      BELAY_RELEASES: ${{ github.server_url }}/${{ github.repository }}/releases # for `belay update`
      RUSTUP_TOOLCHAIN: stable
    steps:
      - name: Install what the container lacks
        if: matrix.container
        run: |
          dnf install --assumeyes gcc git-core tar tmux
          curl --proto '=https' --fail --silent --show-error https://sh.rustup.rs | sh -s -- -y --default-toolchain none
          echo "$HOME/.cargo/bin" >>"$GITHUB_PATH"
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - name: Build
        run: |
          rustup toolchain install stable --profile minimal --no-self-update
          cargo build --locked --release --bin belay --target "$TARGET"
      - name: Check the version
        if: github.event_name == 'push'
        run: test "$("$BELAY" --version)" = "belay ${GITHUB_REF_NAME#v}"
      - name: Play the demo
        if: matrix.container
        run: tests/install/play-demo "$BELAY"
      - name: Pack
        run: .ci/pack "$BELAY" "$TARGET"
      - uses: actions/upload-artifact@v7
        with:
          name: ${{ matrix.target }}
          path: belay-*.tar.gz
          if-no-files-found: error

  package:
    needs: version
    runs-on: ubuntu-24.04
    env:
      RUSTUP_TOOLCHAIN: stable
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - name: Check that the crate can be published
        env:
          HAS_TOKEN: ${{ secrets.CARGO_REGISTRY_TOKEN != '' }}
        run: |
          rustup toolchain install stable --profile minimal --no-self-update
          cargo publish --locked --dry-run
          [[ $HAS_TOKEN == true ]] || { echo "::error::The secret CARGO_REGISTRY_TOKEN is missing" && exit 1; }

  publish:
    needs: [test, build, package]
    if: github.event_name == 'push'
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - uses: actions/download-artifact@v8
        with:
          merge-multiple: true
      - name: Publish
        env:
          GH_TOKEN: ${{ github.token }}
          GH_REPO: ${{ github.repository }}
        run: |
          sha256sum belay-*.tar.gz >SHA256SUMS
          awk '/^## / { sections++; next } sections == 1' CHANGELOG.md >notes.md
          options=(--verify-tag --notes-file notes.md --title "Belay ${GITHUB_REF_NAME#v}")
          [[ $GITHUB_REF_NAME != *-* ]] || options+=(--prerelease)
          gh release create "$GITHUB_REF_NAME" "${options[@]}" belay-*.tar.gz SHA256SUMS

  crate:
    needs: publish
    runs-on: ubuntu-24.04
    env:
      RUSTUP_TOOLCHAIN: stable
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      # `cargo binstall` looks for the archives in the repository that the crate names.
      - name: Publish the crate
        env:
          CARGO_REGISTRY_TOKEN: ${{ secrets.CARGO_REGISTRY_TOKEN }}
        run: |
          rustup toolchain install stable --profile minimal --no-self-update
          sed -i "/^\[package\]$/a repository = \"$GITHUB_SERVER_URL/$GITHUB_REPOSITORY\"" Cargo.toml
          cargo publish --locked --allow-dirty --no-verify
