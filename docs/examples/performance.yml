# Copy to .github/workflows/, and set the three values under env, the role and the region.
name: Performance

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

env:
  PERFUTILS: perfutils[bench] @ git+https://github.com/OWNER/perfutils # Written out, since forks get no variables.
  PERFUTILS_STORE: s3://BUCKET/perf-history
  # Any command that writes results to {output}. It is run several times, so one round each time is enough.
  BENCHMARK: perfutils bench -m models --ep CPU --rounds 1 --fail-on-error -o {output}

jobs:
  pull-request:
    if: github.event_name == 'pull_request'
    runs-on: ubuntu-latest # A machine of your own is far steadier.
    steps:
      - uses: actions/checkout@v6
        with:
          fetch-depth: 2
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"
      - run: pip install "$PERFUTILS"

      # HEAD is the merge commit, and its first parent is the main that it was merged into.
      - name: Measure both sides in turn
        run: >-
          perfutils measure --at 'HEAD^1' HEAD --run "$BENCHMARK" --max-time 600
          --fail-on-regression --output-dir reports

      - name: Fill the job summary
        if: ${{ !cancelled() }}
        run: cat reports/compare.md >> "$GITHUB_STEP_SUMMARY"
      - uses: actions/upload-artifact@v6
        if: ${{ !cancelled() }}
        with:
          name: performance-report
          path: reports

  history:
    if: github.event_name == 'push'
    runs-on: ubuntu-latest
    concurrency:
      group: performance-history
      queue: max # Without it, a push that is waiting is cancelled by the next.
    permissions:
      contents: read
      id-token: write
      pages: write
    environment: github-pages
    steps:
      - uses: actions/checkout@v6
        with:
          fetch-depth: 0
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"
      - run: pip install "$PERFUTILS"
      - uses: aws-actions/configure-aws-credentials@v6
        with:
          role-to-assume: arn:aws:iam::ACCOUNT:role/ROLE
          aws-region: us-east-1

      - name: Add this commit to the history
        run: perfutils measure --at HEAD --branch main --run "$BENCHMARK" --rounds 3 --store "$PERFUTILS_STORE"

      - name: Make the dashboard
        run: |
          perfutils dashboard "$PERFUTILS_STORE" --repo . --output-dir site
          cp site/dashboard.html site/index.html
      - uses: actions/upload-pages-artifact@v5
        with:
          path: site
      - uses: actions/deploy-pages@v5

      - name: Look for regressions
        run: perfutils regressions "$PERFUTILS_STORE" --repo . --fail-on-regression --output-dir reports

      - name: Fill the job summary
        if: ${{ !cancelled() }}
        run: cat reports/regressions.md >> "$GITHUB_STEP_SUMMARY"
      - uses: actions/upload-artifact@v6
        if: ${{ !cancelled() }}
        with:
          name: performance-report
          path: reports
