name: Certificate
on:
  push:
    tags: ["v*"]
  workflow_dispatch:
    inputs:
      soak:
        description: How long to soak the devices
        default: 30m
permissions:
  contents: read

jobs:
  certificate:
    runs-on: ubuntu-latest
    # The committed goldens come from Debian 12's software devices.
    container: rust:bookworm
    timeout-minutes: 360
    steps:
      - uses: actions/checkout@v4
      # The certificate records the commit, and git refuses a checkout that belongs to another user.
      - run: git config --global --add safe.directory "$PWD"
      - run: .ci/certify
        env:
          SOAK: ${{ inputs.soak }}
      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() }}
        with:
          name: certificate
          path: target/certificate
