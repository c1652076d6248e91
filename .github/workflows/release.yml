# A tag such as v0.1.0 builds the binaries, the wheels and the R packages, and attaches them to a draft release.
name: Release

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

defaults:
  run:
    shell: bash

jobs:
  build:
    strategy:
      fail-fast: false
      matrix:
        include:
          - { runner: ubuntu-24.04, target: x86_64-unknown-linux-gnu }
          - { runner: ubuntu-24.04-arm, target: aarch64-unknown-linux-gnu }
          - { runner: macos-15, target: aarch64-apple-darwin }
          - { runner: macos-15-intel, target: x86_64-apple-darwin }
          - { runner: windows-latest, target: x86_64-pc-windows-msvc, suffix: .exe }
    runs-on: ${{ matrix.runner }}
    env:
      NAME: essaim-${{ matrix.target }}
    steps:
      - uses: actions/checkout@v7
      - uses: actions/setup-python@v7
        with:
          python-version: "3.11"
      - run: rustup update stable && rustup default stable
      # A binary linked on the runner would need its glibc, which is newer than that of many clusters.
      - name: Build the command for Linux
        if: runner.os == 'Linux'
        run: >-
          docker run --rm --user "$(id -u):$(id -g)" --volume "$PWD:/essaim" --workdir /essaim rust:1.100-bookworm
          cargo build --release --locked -p essaim-cli
      - name: Build the command
        if: runner.os != 'Linux'
        run: cargo build --release --locked -p essaim-cli
      - name: Pack the command and try it
        run: |
          mkdir "$NAME" dist
          cp target/release/essaim${{ matrix.suffix }} README.md CHANGELOG.md LICENSE-* "$NAME"
          tar -czf "dist/$NAME.tar.gz" "$NAME"
          "$NAME/essaim" example coal
          "$NAME/essaim" run coal/model.bug --data coal/coal.csv --method pmc --seed 1
      - name: Build the wheel
        uses: PyO3/maturin-action@v1
        with:
          target: ${{ matrix.target }}
          manylinux: auto
          args: --release --locked --out dist --target-dir target/wheel
      - name: Try the wheel
        run: |
          python -m pip install dist/*.whl
          python -c "import essaim"
      - uses: actions/upload-artifact@v7
        with:
          name: ${{ matrix.target }}
          path: dist

  r-source:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v7
      - uses: r-lib/actions/setup-r@v2
      - run: rustup update stable && rustup default stable
      - run: mkdir dist && .ci/r-source dist
      - uses: actions/upload-artifact@v7
        with:
          name: r-source
          path: dist

  # A binary package installs without Rust, but only in the minor version of R that built it.
  r-binary:
    needs: r-source
    strategy:
      fail-fast: false
      matrix:
        r: [release, oldrel-1]
        platform:
          - { runner: windows-latest, name: windows-x86_64, extension: zip }
          - { runner: macos-15, name: macos-arm64, extension: tgz }
          - { runner: macos-15-intel, name: macos-x86_64, extension: tgz }
    runs-on: ${{ matrix.platform.runner }}
    steps:
      - uses: r-lib/actions/setup-r@v2
        with:
          r-version: ${{ matrix.r }}
      - run: rustup update stable && rustup default stable
      - if: runner.os == 'Windows'
        run: rustup target add x86_64-pc-windows-gnu
      - uses: actions/download-artifact@v8
        with:
          name: r-source
      - name: Build the package and try it
        run: |
          R CMD INSTALL --build essaim_*.tar.gz
          Rscript -e 'example("jags", "essaim")'
          # R on Windows reads the package's name from the file's, up to the first underscore.
          package=$(echo essaim_*.${{ matrix.platform.extension }})
          r_version=$(Rscript -e 'cat(format(getRversion()[, 1:2]))')
          mkdir dist
          mv "$package" "dist/${package%.*}_R-$r_version-${{ matrix.platform.name }}.${{ matrix.platform.extension }}"
      - uses: actions/upload-artifact@v7
        with:
          name: r-${{ matrix.r }}-${{ matrix.platform.name }}
          path: dist

  draft:
    if: github.ref_type == 'tag'
    needs: [build, r-binary]
    runs-on: ubuntu-latest
    permissions:
      contents: write
    steps:
      - uses: actions/checkout@v7
      - uses: actions/download-artifact@v8
        with:
          path: dist
          merge-multiple: true
      - run: gh release create "$GITHUB_REF_NAME" dist/* --draft --notes-file CHANGELOG.md
        env:
          GH_TOKEN: ${{ github.token }}
