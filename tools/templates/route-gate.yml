# Gates pull requests on `attest route diff`. Copy it to .github/workflows/ of a repository with AITER's layout and
# set the two variables named below. For another library, change the two engines (docs/protocol.md). No GPU is needed.
name: Routing gate

on:
  pull_request:
    types: [opened, synchronize, reopened, labeled, unlabeled]

permissions:
  contents: read

concurrency:
  group: route-gate-${{ github.event.pull_request.number }}
  cancel-in-progress: true

jobs:
  diff:
    runs-on: ubuntu-24.04
    container: debian:12
    timeout-minutes: 90
    defaults:
      run:
        shell: bash
    steps:
      - name: Check out the pull request, merged
        uses: actions/checkout@v4
        with: { path: head, persist-credentials: false }
      - name: Check out its base
        uses: actions/checkout@v4
        with: { path: base, ref: "${{ github.event.pull_request.base.sha }}", persist-credentials: false }
      - name: Check out attest
        uses: actions/checkout@v4
        with:
          path: attest
          repository: ${{ vars.ATTEST_REPOSITORY }}
          ref: ${{ vars.ATTEST_COMMIT }}
          persist-credentials: false

      - name: Build attest
        run: attest/tools/quickstart

      - name: Compare the routing
        env:
          IS_REFACTOR: ${{ contains(github.event.pull_request.labels.*.name, 'refactor') }}
        run: |
          flags=()
          if [ "$IS_REFACTOR" = true ]; then flags+=(--expect-identical); fi
          if [ -f head/route-approvals.json ]; then flags+=(--approvals head/route-approvals.json); fi
          attest/build/attest route diff --base aiter:base/hsa --head aiter:head/hsa \
            --arch gfx942,gfx950 --known attest/kernels/engines/aiter/known.json --out gate "${flags[@]}"

      - name: Show the report
        if: ${{ !cancelled() }}
        run: cat gate/report.md >> "$GITHUB_STEP_SUMMARY"
      - name: Keep the reports and witnesses
        if: ${{ !cancelled() }}
        uses: actions/upload-artifact@v4
        with: { name: route-gate, path: gate }

  # A job of its own, so that the token that can write never meets the pull request's code.
  comment:
    needs: diff
    if: ${{ !cancelled() && github.event.pull_request.head.repo.full_name == github.repository }}
    runs-on: ubuntu-24.04
    permissions:
      pull-requests: write
    steps:
      - uses: actions/download-artifact@v4
        with: { name: route-gate, path: gate }
      - name: Comment on the pull request
        env:
          GH_TOKEN: ${{ github.token }}
          GH_REPO: ${{ github.repository }}
          NUMBER: ${{ github.event.pull_request.number }}
        run: gh pr comment "$NUMBER" --body-file gate/report.md --edit-last --create-if-none
