name: checks

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  checks:
    runs-on: ubuntu-latest
    container: python:3.14 # .ci/run installs Chromium and eSpeak as root
    timeout-minutes: 45
    env:
      UV_TORCH_BACKEND: cpu
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0 # tests/formats runs earlier releases from their commits
      - run: git config --global --add safe.directory "$GITHUB_WORKSPACE" && .ci/run
