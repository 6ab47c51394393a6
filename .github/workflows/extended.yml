name: Extended
on:
  schedule:
    - cron: "17 3 * * 0"
  workflow_dispatch:
permissions:
  contents: read

jobs:
  part:
    runs-on: ubuntu-latest
    # The committed goldens come from Debian 12's software devices.
    container: rust:bookworm
    timeout-minutes: 180
    strategy:
      fail-fast: false
      matrix:
        # Every part of .ci/extended. `coverage` runs `catalogue` and `neon` first.
        part: [quickstart, tests, coverage, seeds, false_alarms, mutants, forms, libraries, outside, frameworks, python, burn, cross, workflows, packages, fuzz]
    steps:
      - uses: actions/checkout@v4
      # The checkout belongs to the runner's user, and the container runs as root.
      - run: git config --global --add safe.directory '*'
      - run: rustup component add rustfmt clippy
      - uses: mamba-org/setup-micromamba@v2
        with:
          micromamba-binary-path: /usr/local/bin/micromamba
          init-shell: none
      - run: .ci/extended ${{ matrix.part }}
      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() && matrix.part == 'coverage' }}
        with:
          name: catalogue-reports
          path: target/catalogue-reports
