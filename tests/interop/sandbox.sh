#!/usr/bin/env bash
# Sourced by `run`.

need bwrap bubblewrap
need pytest python3-pytest
need npm npm
need curl curl
need pip3 python3-pip
