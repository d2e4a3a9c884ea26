name: Installers

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

jobs:
  build:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-latest, macos-latest, windows-latest]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - uses: mamba-org/setup-micromamba@v2
      - run: python packaging/installer/build.py
      - if: runner.os == 'Linux'
        run: |
          sudo apt-get update
          sudo apt-get install -y xvfb xauth libegl1 libgl1 libxkbcommon-x11-0 libxcb-randr0 libxcb-shape0
          sudo python3 packaging/installer/check.py
      - if: runner.os != 'Linux'
        run: python packaging/installer/check.py
      - uses: actions/upload-artifact@v4
        with:
          name: installer-${{ runner.os }}
          path: dist/ViTScope-*
          if-no-files-found: error
