name: test

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  test:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: actions/cache@v4
        with:
          path: |
            ~/.cache/uringtop
            ~/.cargo/registry
          key: downloads-${{ hashFiles('Cargo.lock', 'scripts/fetch', 'scripts/lib/guest_files.py') }}
      # The runner's own conda installs the test servers.
      - run: PATH="$PATH:$CONDA/condabin" scripts/test
      - uses: actions/upload-artifact@v4
        with:
          name: packages
          path: build/dist
