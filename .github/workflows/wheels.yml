name: Wheels

on:
  push:
    branches: [main]
  pull_request:
  workflow_dispatch:

permissions:
  contents: read

jobs:
  build:
    strategy:
      fail-fast: false
      matrix:
        system: [ubuntu-latest, macos-latest, windows-latest]
    runs-on: ${{ matrix.system }}
    timeout-minutes: 20
    env:
      NODESTEP_REQUIRE_RUNTIME: "1"
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.10"
      - name: Build for Linux or macOS
        if: runner.os != 'Windows'
        run: python -m pip wheel --no-deps --wheel-dir dist .
        env:
          ARCHFLAGS: ${{ runner.os == 'macOS' && '-arch arm64 -arch x86_64' || '' }}
      - name: Build for Windows
        if: runner.os == 'Windows'
        shell: bash
        run: |
          python -m pip install --upgrade cffi setuptools
          python tools/build_windows_wheel.py "$(python -c 'import sys; print(sys.base_prefix)')" dist
      - uses: actions/upload-artifact@v4
        with:
          name: wheel-${{ matrix.system }}
          path: dist/*.whl
          if-no-files-found: error

  test:
    needs: build
    strategy:
      fail-fast: false
      matrix:
        system: [ubuntu-latest, macos-latest, windows-latest]
        python: ["3.10", "3.13"]
    runs-on: ${{ matrix.system }}
    timeout-minutes: 20
    defaults:
      run:
        shell: bash
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: ${{ matrix.python }}
      - uses: actions/download-artifact@v4
        with:
          name: wheel-${{ matrix.system }}
          path: dist
      - run: python -m pip install dist/*.whl
      - name: Use the installed commands
        working-directory: examples/digits
        run: |
          nodestep info digits.tflite
          nodestep run digits.tflite -i seven.npy
          nodestep compare digits.tflite -i seven.npy
          nodestep bench digits.tflite
          nodestep doctor
          nodestep-server export --model digits.tflite --cpu cortex-m4 -o "$RUNNER_TEMP/export"
          python ../step_through.py
