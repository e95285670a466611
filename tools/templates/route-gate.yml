# Gates pull requests to a repository with AITER's layout on `attest route diff`, with no GPU. Copy it to
# .github/workflows/, set the variables ATTEST_REPOSITORY and ATTEST_COMMIT, name your default branch below, and require
# the check "Routing gate (pull_request)". docs/routing.md says what it protects. It has not run on GitHub.
#
# THE PULL REQUEST'S CODE RUNS in the job `diff`. Give that job no secret, and never use pull_request_target.
name: Routing gate

on:
  pull_request:
    types: [opened, synchronize, reopened, labeled, unlabeled]
  push: # fills the caches
    branches: [main]

permissions:
  contents: read

concurrency:
  group: route-gate-${{ github.ref }}
  cancel-in-progress: ${{ github.event_name == 'pull_request' }}

defaults:
  run:
    shell: bash

jobs:
  # A job of its own, in which none of the pull request's code runs, so that this code cannot edit the list.
  exceptions:
    runs-on: ubuntu-24.04
    timeout-minutes: 15
    outputs:
      base: ${{ steps.base.outputs.commit }}
      added: ${{ steps.list.outputs.added }}
    steps:
      - uses: actions/checkout@v4
        with: { path: head, fetch-depth: 2, persist-credentials: false }

      - name: Find the base
        id: base
        run: |
          # A pull request is checked out merged. The event's base.sha may be older than what it was merged into.
          if [ "$GITHUB_EVENT_NAME" = pull_request ]; then base=HEAD^1; else base=HEAD; fi
          commit=$(git -C head rev-parse --verify "$base")
          echo "commit=$commit" >> "$GITHUB_OUTPUT"

      - name: List what the pull request excuses
        id: list
        if: github.event_name == 'pull_request'
        shell: python3 -I {0}
        run: |
          import hashlib, json, os, subprocess, sys

          APPROVALS = "route-approvals.json"
          LATER = ["known", "known-gfx942", "known-gfx950", "space", "require"]
          EFFECTS = {APPROVALS: "These apply to this pull request."}
          EFFECTS |= {f"attest/{name}.json": "These apply once it is merged." for name in LATER}

          def git(*arguments):
              return subprocess.check_output(["git", "-C", "head", *arguments])

          def lines_of(entry):
              """Printable ASCII only, so that no text can start a line of its own."""
              if not isinstance(entry, dict):
                  return (json.dumps(entry),)
              if "example" in entry:  # a whole case, too long to read
                  digest = hashlib.sha256(json.dumps(entry["example"], sort_keys=True).encode()).hexdigest()
                  entry = entry | {"example": f"sha256 {digest[:16]}"}
              return tuple(f"{json.dumps(key)}: {json.dumps(entry[key], sort_keys=True)}" for key in sorted(entry))

          def entries(commit, path):
              if not git("ls-tree", commit, "--", path):
                  return []
              try:
                  members = json.loads(git("cat-file", "blob", f"{commit}:{path}")).items()
              except (ValueError, AttributeError):
                  if commit != "HEAD":  # the pull request may be the one that mends it
                      return []
                  sys.exit(f"::error::{path} is not a JSON object")
              found = []
              for key, value in members:
                  if key in ("approvals", "causes", "blocks") and isinstance(value, list):
                      found += map(lines_of, value)
                  elif key not in ("format", "version"):
                      found.append(lines_of({key: value}))
              return found

          def missing_from(others, these):
              return [entry for entry in these if entry not in others]

          before, after = entries("HEAD^1", APPROVALS), entries("HEAD", APPROVALS)
          added = len(missing_from(before, after))
          text = f"## Approvals: {added} added by this pull request, {len(after) - added} kept from its base\n"
          for path, effect in EFFECTS.items():
              before, after = entries("HEAD^1", path), entries("HEAD", path)
              changes = [("-", each) for each in missing_from(after, before)]
              changes += [("+", each) for each in missing_from(before, after)]
              if changes:
                  body = "\n".join("".join(f"{sign} {line}\n" for line in entry) for sign, entry in changes)
                  text += f"\n### Changes to `{path}`\n\n{effect}\n\n```diff\n{body}```\n"
                  print(f"::warning file={path}::This pull request changes {path}. Read the summary of this run.")
          if len(text) > 1_000_000:  # GitHub would drop the summary, and pass the step
              sys.exit("::error::The changes to approvals, known causes and spaces are too long to show")
          with open(os.environ["GITHUB_STEP_SUMMARY"], "a") as summary, open(os.environ["GITHUB_OUTPUT"], "a") as output:
              summary.write(text)
              print(f"added={added}", file=output)

  diff:
    needs: exceptions
    runs-on: ubuntu-24.04
    container: debian:12
    timeout-minutes: 180
    outputs:
      status: ${{ steps.compare.outputs.status || steps.fill.outputs.status }}
    env:
      ARCH: gfx942,gfx950
      SAVES: ${{ github.event_name == 'push' && github.ref_name == github.event.repository.default_branch }}
    steps:
      - name: Install the system's packages
        run: |
          apt-get update -qq
          apt-get install -y -qq --no-install-recommends ca-certificates ccache g++ git python3-dev python3-venv zstd

      - name: Check out attest
        uses: actions/checkout@v4
        with:
          path: attest
          repository: ${{ vars.ATTEST_REPOSITORY }}
          ref: ${{ vars.ATTEST_COMMIT }}
          persist-credentials: false
      - name: Check out the base
        uses: actions/checkout@v4
        with: { path: base, ref: "${{ needs.exceptions.outputs.base }}", submodules: true, persist-credentials: false }
      - name: Check out the pull request, merged
        if: github.event_name == 'pull_request'
        uses: actions/checkout@v4
        with: { path: head, submodules: true, persist-credentials: false }

      - name: Install the compilers and Python's packages
        run: |
          attest/tools/setup
          python3 -m venv venv
          venv/bin/pip install -q --index-url https://download.pytorch.org/whl/cpu 'torch==2.13.*'
          venv/bin/pip install -q triton==3.7.1 flydsl==0.3.1 pandas psutil einops pybind11 ninja pyyaml

      - name: Name the caches
        id: keys
        run: |
          build=$({ git -C attest rev-parse HEAD && dpkg-query -W; } | sha256sum | cut -c -16)
          modules=$({ echo "$build $ARCH" && venv/bin/pip freeze; } | sha256sum | cut -c -16)
          printf '%s\n' "build=attest-build-$build" "modules=attest-modules-$modules" >> "$GITHUB_OUTPUT"

      - name: Restore attest
        id: build
        uses: actions/cache/restore@v4
        with: { path: installed, key: "${{ steps.keys.outputs.build }}" }
      - name: Build attest
        if: steps.build.outputs.cache-hit != 'true'
        run: |
          cmake -S attest -B attest/build -DATTEST_BUILD_TESTS=OFF
          cmake --build attest/build
          cmake --install attest/build --prefix "$PWD/installed"
      - name: Save attest
        if: env.SAVES == 'true' && steps.build.outputs.cache-hit != 'true'
        uses: actions/cache/save@v4
        with: { path: installed, key: "${{ steps.keys.outputs.build }}" }

      - name: Restore the compiled modules
        id: modules
        uses: actions/cache/restore@v4
        with:
          path: work/cache
          key: ${{ steps.keys.outputs.modules }}-${{ needs.exceptions.outputs.base }}
          restore-keys: ${{ steps.keys.outputs.modules }}-

      - name: Confine attest
        run: |
          # attest runs the checkouts' code. As this user, it can write only to work/ and /tmp, and cannot read the
          # environment of this step or of a later action, where the tokens are.
          mkdir -p work/cache
          chown -R nobody: work
          cat > confined <<'END'
          #!/bin/sh
          exec setpriv --reuid=nobody --regid=nogroup --clear-groups --no-new-privs \
            env -i LANG=C.UTF-8 HOME="$PWD/work" PATH="$PWD/installed/bin:$PWD/venv/bin:/usr/bin:/bin" \
            ATTEST_PYTHON="$PWD/venv/bin/python" ATTEST_CACHE="$PWD/work/cache" "$@" < /dev/null
          END
          chmod +x confined

      - name: Choose the gate's files
        run: |
          # Known causes and the space are base's, so a pull request cannot hide a request or a finding with them.
          mkdir files
          cp installed/share/attest/known/aiter.json files/known.json
          for name in known space; do
            if [ -f "base/attest/$name.json" ]; then cp "base/attest/$name.json" files/; fi
          done
          # The approvals are the very bytes that were listed, whatever a link or .gitattributes makes of the file.
          if [ -d head ] && [ -n "$(git -C head ls-tree HEAD -- route-approvals.json)" ]; then
            git -C head cat-file blob HEAD:route-approvals.json > files/approvals.json
          fi

      - name: Compile the default branch
        id: fill
        if: github.event_name == 'push'
        run: |
          flags=()
          if [ -f files/space.json ]; then flags+=(--space files/space.json); fi
          status=0
          ./confined attest route record --engine aiter:base --arch "$ARCH" --out work/base.jsonl "${flags[@]}" || status=$?
          echo "status=$status" >> "$GITHUB_OUTPUT"
      - name: Save the compiled modules
        if: env.SAVES == 'true' && steps.modules.outputs.cache-hit != 'true'
        uses: actions/cache/save@v4
        with:
          path: work/cache
          key: ${{ steps.keys.outputs.modules }}-${{ needs.exceptions.outputs.base }}

      # The pull request's code runs from here on. No later step saves a cache, or opens a file in work/ as root.
      - name: Compare the routing
        id: compare
        if: github.event_name == 'pull_request'
        env:
          IS_REFACTOR: ${{ contains(github.event.pull_request.labels.*.name, 'refactor') }}
        run: |
          flags=()
          if [ "$IS_REFACTOR" = true ]; then flags+=(--expect-identical); fi
          for name in known space approvals; do
            if [ -f "files/$name.json" ]; then flags+=("--$name" "files/$name.json"); fi
          done
          # Nothing that the code prints is a workflow command. `cat` ends only when its last process has let go.
          resume=$(cat /proc/sys/kernel/random/uuid)
          echo "::stop-commands::$resume"
          status=0
          ./confined attest route diff --base aiter:base --head aiter:head --arch "$ARCH" --out work/gate \
            "${flags[@]}" 2>&1 | cat || status=$?
          mkdir results
          { ./confined cat work/gate/report.md > results/report.md; } 2>&1 | cat ||
            echo "## Routing: attest ended with status $status and no report" > results/report.md
          { ./confined tar -c -C work gate > results/gate.tar; } 2>&1 | cat || rm results/gate.tar
          printf '\n::%s::\n' "$resume"
          cat results/report.md >> "$GITHUB_STEP_SUMMARY"
          echo "status=$status" >> "$GITHUB_OUTPUT"
          exit "$status"
      - name: Keep the reports and witnesses
        if: ${{ !cancelled() && steps.compare.outputs.status != '' }}
        uses: actions/upload-artifact@v4
        with: { name: route-gate, path: results, overwrite: true }

  # GitHub takes a skipped job for a passed one, so the required check is this job, which always runs.
  verdict:
    name: Routing gate (${{ github.event_name }})
    needs: [exceptions, diff]
    if: always()
    runs-on: ubuntu-24.04
    permissions: {}
    steps:
      - name: Give the verdict
        env:
          RESULTS: ${{ needs.exceptions.result }} ${{ needs.diff.result }}
          STATUS: ${{ needs.diff.outputs.status }}
        run: |
          case "$STATUS $RESULTS" in
            "0 success success") exit 0 ;;
            1\ *) echo "::error::attest found something that blocks." ;;
            3\ *) echo "::error::attest could not judge everything, which is not a pass." ;;
            *) echo "::error::The gate did not finish: status '$STATUS', jobs $RESULTS." ;;
          esac
          exit 1

  # A job of its own, so that the token that can write never meets the pull request's code.
  comment:
    needs: [exceptions, diff]
    if: >-
      !cancelled() && needs.diff.outputs.status != '' &&
      github.event.pull_request.head.repo.full_name == github.repository
    runs-on: ubuntu-24.04
    permissions:
      pull-requests: write
    steps:
      - uses: actions/download-artifact@v4
        with: { name: route-gate, path: results }
      - name: Comment on the pull request
        env:
          GH_TOKEN: ${{ github.token }}
          GH_REPO: ${{ github.repository }}
          NUMBER: ${{ github.event.pull_request.number }}
          ADDED: ${{ needs.exceptions.outputs.added }}
        run: |
          run="$GITHUB_SERVER_URL/$GH_REPO/actions/runs/$GITHUB_RUN_ID"
          printf 'Approvals that this pull request adds: **%s** ([the list](%s)).\n\n' "$ADDED" "$run" > comment.md
          cat results/report.md >> comment.md
          gh pr comment "$NUMBER" --body-file comment.md --edit-last --create-if-none
