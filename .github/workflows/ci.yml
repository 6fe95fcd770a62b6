name: CI
on: [push, pull_request]
permissions:
  contents: read
jobs:
  ci:
    runs-on: ubuntu-latest
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - uses: mamba-org/setup-micromamba@v2
        with:
          init-shell: none
          micromamba-binary-path: ${{ runner.temp }}/bin/micromamba
      - run: echo "$RUNNER_TEMP/bin" >> "$GITHUB_PATH"
      - run: .ci/run

  wheel:
    runs-on: ubuntu-latest
    timeout-minutes: 10
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - run: python -m pip wheel --no-deps --wheel-dir dist .
      - uses: actions/upload-artifact@v4
        with:
          name: wheel
          path: dist/*.whl
          if-no-files-found: error

  # The one wheel, built on Linux, on each real system.
  systems:
    needs: wheel
    runs-on: ${{ matrix.os }}
    timeout-minutes: 60
    strategy:
      fail-fast: false
      matrix:
        os: [windows-latest, macos-latest, ubuntu-24.04-arm]
        kernels: [all, "0"]
    defaults:
      run:
        shell: bash
    env:
      KARHUNEN_KERNELS: ${{ matrix.kernels }}
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - uses: actions/download-artifact@v4
        with:
          name: wheel
          path: dist
      - run: python -m pip install "$(ls dist/*.whl)[dev]"
      - run: KARHUNEN_KERNELS='' karhunen doctor
      - run: python -m pytest -q -n auto --dist worksteal tests
      - run: python tests/sweep_accuracy.py karhunen:PCA
