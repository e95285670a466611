# Fuzzes a repository with AITER's layout every night, with no GPU. Copy it to .github/workflows/ and set the variables
# ATTEST_REPOSITORY and ATTEST_COMMIT. It has not run on GitHub.
#
# A new finding fails every night until it is fixed or a person accepts it. To accept it, copy its entry from the run's
# known.json to the repository's attest/known-ARCH.json or attest/known.json. docs/nightly.md has the rest.
name: Nightly attention campaign

on:
  schedule:
    - cron: "17 1 * * *"
  workflow_dispatch:

permissions:
  contents: read

# Each run starts from what the last one saved.
concurrency:
  group: nightly-${{ github.ref }}

jobs:
  fuzz:
    runs-on: ubuntu-24.04
    container: debian:12
    timeout-minutes: 355
    strategy:
      fail-fast: false
      matrix:
        arch: [gfx942, gfx950]
    defaults:
      run:
        shell: bash
    env:
      ARCH: ${{ matrix.arch }}
      ENGINE: aiter:kernels/hsa
      LIMIT: --time=5h
    steps:
      - name: Install the system's packages
        run: |
          apt-get update -qq
          apt-get install -y -qq --no-install-recommends ca-certificates git python3 zstd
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

      # carried/ holds corpus.json, the last campaign's known.json, and as accepted.json what people had accepted then.
      - name: Restore the last night
        uses: actions/cache/restore@v4
        with:
          path: carried
          key: attest-nightly-${{ matrix.arch }}-${{ github.run_id }}-${{ github.run_attempt }}
          restore-keys: attest-nightly-${{ matrix.arch }}-

      - name: Join the accepted causes and the carried ones
        id: join
        shell: python3 -I {0}
        run: |
          import json, os, shutil, subprocess, sys
          from pathlib import Path

          ARCH, ENGINE = os.environ["ARCH"], os.environ["ENGINE"]

          def read(path):
              if not Path(path).exists():
                  return {}
              document = json.loads(Path(path).read_text(encoding="utf-8-sig"))
              if document.get("version") != 2:
                  sys.exit(f"::error::{path} is not of version 2. A campaign that is given it writes one that is.")
              return {cause["id"]: cause for cause in document["causes"]}

          def write(path, causes):
              Path(path).write_text(json.dumps({"format": "attest-known", "version": 2, "causes": list(causes)}))

          def is_explained(cause):
              """True if an accepted cause, under whatever id, explains what this one's example shows."""
              Path("example.json").write_text(json.dumps(cause["example"]["case"]))
              flags = ["--engine", ENGINE, "--arch", ARCH, "--known", "known.json", "--json"]
              done = subprocess.run(["attest/build/attest", "check", "example.json", *flags], stdout=subprocess.PIPE)
              return done.returncode == 0 and any(each["known"] for each in json.loads(done.stdout)["findings"])

          paths = [f"kernels/attest/known-{ARCH}.json", "kernels/attest/known.json"]
          shutil.copy(next(filter(os.path.exists, paths), "attest/kernels/engines/aiter/known.json"), "accepted.json")
          accepted, accepted_before, carried = map(read, ["accepted.json", "carried/accepted.json", "carried/known.json"])

          # A cause that was seen to be fixed stays so until its entry is edited, so that its return is new.
          for name, cause in accepted.items():
              if cause == accepted_before.get(name) and carried.get(name, {}).get("fixed"):
                  cause["fixed"] = True
          write("known.json", accepted.values())

          # The campaign replays the examples of these, and marks those that are fixed.
          others = [cause for name, cause in carried.items() if name not in accepted and name not in accepted_before]
          waiting = [cause for cause in others if not cause.get("fixed") and not is_explained(cause)]
          write("known.json", [*accepted.values(), *waiting])

          is_lost = not os.path.exists("carried/known.json") and os.environ["GITHUB_RUN_NUMBER"] != "1"
          with open(os.environ["GITHUB_OUTPUT"], "a") as output:
              print(f"lost={json.dumps(is_lost)}", file=output)

      - name: Fuzz
        run: |
          mkdir -p carried
          flags=(--known known.json --corpus carried/corpus.json)
          if [ -f kernels/attest/require.json ]; then flags+=(--require kernels/attest/require.json); fi
          attest/build/attest fuzz --engine "$ENGINE" --arch "$ARCH" "$LIMIT" --seed "$GITHUB_RUN_NUMBER" --out run \
            "${flags[@]}"

      - name: Carry the causes forward
        id: carry
        if: always()
        run: cp run/known.json accepted.json carried/
      - name: Save this night
        if: always() && steps.carry.outcome == 'success'
        uses: actions/cache/save@v4
        with:
          path: carried
          key: attest-nightly-${{ matrix.arch }}-${{ github.run_id }}-${{ github.run_attempt }}

      - name: Fail on what nobody has accepted
        if: ${{ !cancelled() && steps.carry.outcome == 'success' }}
        shell: python3 -I {0}
        env:
          IS_LOST: ${{ steps.join.outputs.lost }}
        run: |
          import json, os, sys
          from pathlib import Path

          def causes(path):
              return json.loads(Path(path).read_text(encoding="utf-8-sig"))["causes"]

          accepted = {cause["id"] for cause in causes("accepted.json")}
          waiting = [each["id"] for each in causes("run/known.json") if each["id"] not in accepted and not each.get("fixed")]
          problems = [f"Nobody has accepted the finding `{name}`." for name in waiting]
          if os.environ["IS_LOST"] == "true":
              problems.append("No earlier night was in the cache. Look in the last run for findings that still wait.")
          if problems:
              with open(os.environ["GITHUB_STEP_SUMMARY"], "a") as summary:
                  print("## This night fails\n", *(f"- {problem}" for problem in problems), sep="\n", file=summary)
              sys.exit("\n".join(f"::error::{problem}" for problem in problems))

      - name: Write the reports
        if: ${{ !cancelled() }}
        run: |
          # The steps above have already given the verdict.
          attest/build/attest report run || test -f run/report.md
          cat run/report.md >> "$GITHUB_STEP_SUMMARY"
      - name: Keep the campaign
        if: ${{ !cancelled() }}
        uses: actions/upload-artifact@v4
        with: { name: "campaign-${{ matrix.arch }}", path: run, overwrite: true }
