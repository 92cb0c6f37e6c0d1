name: CI

on:
  push:
    branches: [main]
  pull_request:
  workflow_dispatch:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: ${{ github.event_name == 'pull_request' }}

jobs:
  test:
    runs-on: ubuntu-24.04
    container: nvidia/cuda:13.0.1-devel-ubuntu24.04
    timeout-minutes: 90
    env:
      DEBIAN_FRONTEND: noninteractive
    steps:
      # Without git the checkout is no repository, and scripts/lint cannot list its files.
      - name: Install git and pip
        run: |
          apt-get update -qq
          apt-get install -qq -y --no-install-recommends bzip2 ca-certificates git python3-pip

      # Ubuntu 24.04 does not package it. .ci/run installs all the rest.
      - name: Install PyTorch
        run: >-
          /usr/bin/python3 -m pip install --quiet --no-cache-dir --break-system-packages --ignore-installed
          --index-url https://download.pytorch.org/whl/cpu torch==2.16.0

      # scripts/toolkits gets CUDA 12.4 with it.
      - uses: mamba-org/setup-micromamba@v2
        with:
          init-shell: none

      - uses: actions/checkout@v5
        with:
          persist-credentials: false

      # The runner's user owns the checkout, and the container runs as root.
      - name: Let git read the checkout
        run: git config --global --add safe.directory "$GITHUB_WORKSPACE"

      - name: Build, test and lint
        run: bash .ci/run
