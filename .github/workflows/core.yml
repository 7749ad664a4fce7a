name: Core

on:
  push:
    branches: [main]
  pull_request:
  workflow_dispatch:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  test:
    strategy:
      fail-fast: false
      matrix:
        os: [windows-latest, macos-latest, ubuntu-latest]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 90
    defaults:
      run:
        shell: bash
    env:
      OMP_NUM_THREADS: "1"
      ITK_GLOBAL_DEFAULT_NUMBER_OF_THREADS: "1"
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12" # as in Slicer
      - name: Install the system's packages
        if: runner.os == 'Linux'
        run: sudo .ci/system-packages
      - name: Install the core and its test tools
        # Not the whole `test` extra, which holds Slicer's libraries for the module's tests.
        run: |
          grep -oE '(dcmqi|import-linter|monai|pypdfium2|pytest|pytest-xdist)==[0-9.]+' pyproject.toml > "$RUNNER_TEMP/tools.txt"
          python -m pip install --editable . setuptools --requirement "$RUNNER_TEMP/tools.txt"
      - name: Test
        run: python -m pytest Testing/Core -m 'not scores and not peers' --numprocesses logical --dist worksteal
