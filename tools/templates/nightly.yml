# Fuzzes a repository with AITER's layout every night, with no GPU. Copy it to .github/workflows/ and set the two
# variables named below. It starts from the causes that attest knows in AITER. To accept more, commit a run's
# known.json as attest/known-ARCH.json.
name: Nightly attention campaign

on:
  schedule:
    - cron: "17 1 * * *"
  workflow_dispatch:

permissions:
  contents: read

jobs:
  fuzz:
    runs-on: ubuntu-24.04
    container: debian:12
    timeout-minutes: 330
    strategy:
      fail-fast: false
      matrix:
        arch: [gfx942, gfx950]
    defaults:
      run:
        shell: bash
    env:
      ARCH: ${{ matrix.arch }}
    steps:
      - name: Check out the kernels
        uses: actions/checkout@v4
        with: { path: kernels, persist-credentials: false }
      - name: Check out attest
        uses: actions/checkout@v4
        with:
          path: attest
          repository: ${{ vars.ATTEST_REPOSITORY }}
          ref: ${{ vars.ATTEST_COMMIT }}
          persist-credentials: false

      - name: Build attest
        run: attest/tools/quickstart

      - name: Fuzz
        run: |
          known="kernels/attest/known-$ARCH.json"
          if [ ! -f "$known" ]; then known=attest/kernels/engines/aiter/known.json; fi
          flags=(--known "$known")
          if [ -f kernels/attest/require.json ]; then flags+=(--require kernels/attest/require.json); fi
          attest/build/attest fuzz --engine aiter:kernels/hsa --arch "$ARCH" --time 5h \
            --seed "$GITHUB_RUN_NUMBER" --out run "${flags[@]}"

      - name: Write the reports
        if: ${{ !cancelled() }}
        run: |
          # The step above has already given the verdict.
          attest/build/attest report run || test -f run/report.md
          cat run/report.md >> "$GITHUB_STEP_SUMMARY"
      - name: Keep the campaign
        if: ${{ !cancelled() }}
        uses: actions/upload-artifact@v4
        with: { name: "campaign-${{ matrix.arch }}", path: run }
