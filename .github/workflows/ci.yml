name: CI

on:
  push:
    branches: [main]
    tags: ["v*"]
  pull_request:

permissions:
  contents: read

jobs:
  test:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-latest, ubuntu-24.04-arm, macos-latest]
    runs-on: ${{ matrix.os }}
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - uses: mamba-org/setup-micromamba@v2
      - run: .ci/run

  release-checks:
    strategy:
      fail-fast: false
      matrix:
        check: [test-torch-versions, test-installs]
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - run: make ${{ matrix.check }}

  wheel:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-latest, ubuntu-24.04-arm, macos-latest, macos-15-intel, windows-latest]
    runs-on: ${{ matrix.os }}
    defaults:
      run:
        shell: bash
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.10"
      - uses: PyO3/maturin-action@v1
        with:
          args: --release --out dist
          manylinux: auto
      - name: Test the wheel's NumPy parts
        run: |
          python -m pip install dist/*.whl pytest "laspy[lazrs]" onnx onnxruntime
          python -m pytest -q
      - name: Test the PyTorch parts, which the test job covers on other systems
        if: runner.os == 'Windows'
        run: |
          python -m pip install torch "setuptools>=77"
          python -m pytest -q tests/{deploy,disco,minkowski,release,scatter,test_dropins.py}
      - name: Expand a wildcard in the wheel's script
        if: runner.os == 'Windows'
        shell: cmd
        run: |
          echo 0 0 0 > one.xyz
          strewn info *.xyz
      - uses: actions/upload-artifact@v4
        with:
          name: wheel-${{ matrix.os }}
          path: dist

  binary:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-latest, ubuntu-24.04-arm, macos-latest, macos-15-intel, windows-latest]
        # A binary needs the C library that it was built with, so Linux builds on glibc 2.28.
        include:
          - os: ubuntu-latest
            container: quay.io/pypa/manylinux_2_28_x86_64
          - os: ubuntu-24.04-arm
            container: quay.io/pypa/manylinux_2_28_aarch64
    runs-on: ${{ matrix.os }}
    container: ${{ matrix.container }}
    defaults:
      run:
        shell: bash
    steps:
      - uses: actions/checkout@v4
      - uses: dtolnay/rust-toolchain@stable
      - run: cargo install --locked --no-track --path crates/strewn-cli --root built
      - name: Expand a wildcard
        if: runner.os == 'Windows'
        shell: cmd
        run: |
          echo 0 0 0 > one.xyz
          built\bin\strewn info *.xyz
      - name: Pack it with its licences
        run: |
          built/bin/strewn --version
          name=strewn-$RUNNER_OS-$RUNNER_ARCH
          mkdir dist "$name"
          cp built/bin/* LICENSE LICENSE-THIRD-PARTY "$name"
          tar -czf "dist/$name.tar.gz" "$name"
      - name: Pack the operator library for ONNX Runtime
        run: |
          cargo build --locked --release --package strewn-onnx
          name=strewn-onnx-$RUNNER_OS-$RUNNER_ARCH
          mkdir "$name"
          library=$(find target/release -maxdepth 1 -name '*.so' -o -name '*.dylib' -o -name '*.dll')
          cp "$library" examples/cpp/run_onnx.cpp LICENSE LICENSE-THIRD-PARTY "$name"
          tar -czf "dist/$name.tar.gz" "$name"
      - uses: actions/upload-artifact@v4
        with:
          name: binary-${{ matrix.os }}
          path: dist

  sources:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
      - run: |
          pipx run build --sdist --outdir dist .
          for dropin in dropin/*/; do pipx run build --wheel --outdir dist "$dropin"; done
      - uses: actions/upload-artifact@v4
        with:
          name: sources
          path: dist

  draft-release:
    if: github.ref_type == 'tag'
    needs: [test, release-checks, wheel, binary, sources]
    runs-on: ubuntu-latest
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v4
        with:
          path: dist
          merge-multiple: true
      - run: gh release create "$GITHUB_REF_NAME" dist/* --draft --repo "$GITHUB_REPOSITORY"
        env:
          GH_TOKEN: ${{ github.token }}
