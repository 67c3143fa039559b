name: Release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

jobs:
  build:
    strategy:
      fail-fast: false
      matrix:
        include:
          - { os: ubuntu-22.04, name: linux-x86_64 }
          - { os: ubuntu-22.04-arm, name: linux-aarch64 }
          - { os: macos-latest, name: macos-aarch64 }
          - { os: windows-latest, name: windows-x86_64, ending: .exe }
    runs-on: ${{ matrix.os }}
    defaults:
      run:
        shell: bash
    steps:
      - uses: actions/checkout@v4
      - run: rustup update stable && rustup default stable
      - run: cargo test --locked
        if: runner.os != 'Windows'
      - run: cargo run --locked --example demo
      - run: cargo build --locked --release
      - run: |
          cp "target/release/toolspan${{ matrix.ending }}" .
          tar czf "toolspan-${{ matrix.name }}.tar.gz" "toolspan${{ matrix.ending }}" LICENSE README.md docs
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.name }}
          path: toolspan-*.tar.gz

  publish:
    needs: build
    runs-on: ubuntu-latest
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v4
        with:
          merge-multiple: true
      - run: |
          sha256sum toolspan-*.tar.gz > SHA256SUMS
          gh release create "$GITHUB_REF_NAME" --repo "$GITHUB_REPOSITORY" --generate-notes toolspan-*.tar.gz SHA256SUMS
        env:
          GH_TOKEN: ${{ github.token }}
