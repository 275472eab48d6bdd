name: Test

on:
  push:
    branches: [main]
  pull_request:
  workflow_call:

permissions:
  contents: read

defaults:
  run:
    shell: bash

jobs:
  test:
    strategy:
      fail-fast: false
      matrix:
        runner: [ubuntu-24.04, macos-15]
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 60
    env:
      RUSTUP_TOOLCHAIN: stable
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - name: Build
        id: build
        run: |
          rustup toolchain install stable --profile minimal --no-self-update
          cargo test --locked --no-run
      - name: Test
        run: cargo test --locked --no-fail-fast
      # The sandbox's other tests rest on what only Linux has, such as a private /tmp.
      - name: Test the macOS sandbox
        if: ${{ !cancelled() && steps.build.outcome == 'success' && runner.os == 'macOS' }}
        run: >-
          cargo test --locked --test integration -- --ignored
          sandbox::writes_stay_in_the_project
          sandbox::secrets_cannot_be_read
          sandbox::a_link_left_by_one_command
          sandbox::an_allowed_command_is_confined
          sandbox::the_scratch_folder_is_the_same
          sandbox::a_git_write_is_offered_outside
          sandbox::network::a_no_holds_for_the_turn
          sandbox::network::a_refused_connection_asks
