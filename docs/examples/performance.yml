# Copy to .github/workflows/ in a repository whose ONNX models are in models/.
name: Performance

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency: performance-${{ github.ref }} # One writer at a time for main's history.

env:
  PERFUTILS_STORE: perf-history
  BENCH_FLAGS: --ep CPU --rounds 5 --fail-on-error

jobs:
  benchmark:
    runs-on: ubuntu-latest # A machine of your own is far steadier.
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0

      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"

      - name: Install perfutils
        env:
          PERFUTILS_URL: ${{ vars.PERFUTILS_URL }} # The address that you clone perfutils from.
        run: pip install "perfutils[bench] @ git+$PERFUTILS_URL"

      - name: Gate the pull request, with both sides measured on this machine
        if: github.event_name == 'pull_request'
        env:
          BASE: ${{ github.event.pull_request.base.sha }}
        run: |
          read -ra flags <<< "$BENCH_FLAGS"
          git worktree add --detach base "$BASE"
          perfutils bench -m base/models -o result/base --commit "$BASE" --branch main "${flags[@]}"
          perfutils bench -m models -o result/candidate "${flags[@]}"
          perfutils compare result/base result/candidate --fail-on-regression --output-dir reports/compare

      - name: Restore main's history
        if: github.event_name == 'push'
        uses: actions/cache/restore@v4
        with:
          path: perf-history
          key: perf-history-${{ github.run_id }}-${{ github.run_attempt }}
          restore-keys: perf-history-

      - name: Add this commit to the history
        if: github.event_name == 'push'
        run: |
          read -ra flags <<< "$BENCH_FLAGS"
          perfutils bench -m models -o result/main --store "$PERFUTILS_STORE" \
            --commit-time "$(git log -1 --format=%cI)" "${flags[@]}"

      - name: Save the history
        if: github.event_name == 'push' && !cancelled()
        uses: actions/cache/save@v4
        with:
          path: perf-history
          key: perf-history-${{ github.run_id }}-${{ github.run_attempt }}

      - name: Look for regressions on main
        if: github.event_name == 'push'
        run: perfutils regressions "$PERFUTILS_STORE" --fail-on-regression --output-dir reports/regressions

      - name: Fill the job summary
        if: ${{ !cancelled() }}
        run: find reports -name '*.md' -path 'reports/*/*' -exec cat {} + >> "$GITHUB_STEP_SUMMARY"

      - name: Publish the reports
        if: ${{ !cancelled() }}
        uses: actions/upload-artifact@v4
        with:
          name: performance-reports
          path: reports
