# Each job names its backend, which makes it required: a runner without that hardware exits 3.
name: Hardware
on:
  workflow_dispatch:
    inputs:
      soak:
        description: How long to soak each device
        default: 30m
permissions:
  contents: read

jobs:
  kernels:
    strategy:
      fail-fast: false
      matrix:
        include:
          - { backend: cuda, runner: [self-hosted, linux, gpu] }
          - { backend: wgpu, runner: [self-hosted, linux, gpu] }
          - { backend: metal, runner: [self-hosted, macOS] }
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 4800
    env:
      KERNSPEC_BACKEND: ${{ matrix.backend }}
      SOAK: ${{ inputs.soak }}
    steps:
      - uses: actions/checkout@v4
      - run: cargo build --locked --release
      - run: target/release/kernspec test --report reports/test.json --junit reports/test.xml
      # The catalogue reaches Metal only through WGSL.
      - run: target/release/kernspec test examples/metal/specs
        if: ${{ matrix.backend == 'metal' }}
      - run: target/release/kernspec test --checks --report reports/checks.json
      - run: target/release/kernspec soak --duration "$SOAK" --report reports/soak.json
      - run: target/release/kernspec bench --report reports/bench.json
      - run: target/release/kernspec certify reports/*.json --out reports/certificate
        if: ${{ !cancelled() }}
      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() }}
        with:
          name: ${{ matrix.backend }}
          path: reports

  burn:
    strategy:
      fail-fast: false
      matrix:
        api: [wgpu, cuda]
        fusion: ["", -fusion]
    runs-on: [self-hosted, linux, gpu]
    env:
      KERNSPEC_BACKEND: burn-${{ matrix.api }}${{ matrix.fusion }}
      FEATURES: ${{ matrix.api }}${{ matrix.fusion && ',fusion' || '' }}
      WORKER: kernspec-burn${{ matrix.fusion }}
    steps:
      - uses: actions/checkout@v4
      - run: cargo build --locked --release --manifest-path workers/burn/Cargo.toml --features "$FEATURES" --bin "$WORKER"
      - run: PATH="$PWD/workers/burn/target/release:$PATH" cargo run --locked --release -- test --report reports/test.json
      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() }}
        with:
          name: burn-${{ matrix.api }}${{ matrix.fusion }}
          path: reports
