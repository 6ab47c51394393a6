name: CI
on:
  push:
    branches: [main]
  pull_request:
permissions:
  contents: read

jobs:
  checks:
    runs-on: ubuntu-latest
    # The committed goldens come from Debian 12's software devices.
    container: rust:bookworm
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v4
      - run: rustup component add rustfmt clippy
      - run: .ci/run

  catalogue:
    runs-on: ubuntu-latest
    container: rust:bookworm
    timeout-minutes: 45
    strategy:
      fail-fast: false
      matrix:
        shard: [1, 2, 3, 4]
    steps:
      - uses: actions/checkout@v4
      - run: apt-get update --quiet && apt-get install --quiet --yes libvulkan1 mesa-vulkan-drivers
      - run: cargo run --locked --release -- test
        env:
          KERNSPEC_BACKEND: wgpu-cpu,cuda-host
          KERNSPEC_SHARD: ${{ matrix.shard }}/4
          KERNSPEC_REPORT: reports/shard-${{ matrix.shard }}.json
      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() }}
        with:
          name: shard-${{ matrix.shard }}
          path: reports

  merge:
    needs: catalogue
    if: ${{ !cancelled() }}
    runs-on: ubuntu-latest
    container: rust:bookworm
    steps:
      - uses: actions/checkout@v4
      - uses: actions/download-artifact@v4
        with:
          pattern: shard-*
          path: reports
          merge-multiple: true
      - run: cargo run --locked -- merge reports/*.json --out merged/run.json --junit merged/run.xml
      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() }}
        with:
          name: merged
          path: merged
