# Save as .github/workflows/nightly.yml. The variable TUI_EVAL_SOURCE says where to install tui-eval from:
# git+https://... or the path of a wheel in your repository.
name: Nightly evaluation
on:
  schedule:
    - cron: "17 3 * * *"
  workflow_dispatch:
    inputs:
      accept:
        description: Make this run the baseline
        type: boolean
permissions:
  contents: read
concurrency: nightly-evaluation
jobs:
  gate:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v5
      - uses: astral-sh/setup-uv@v7
      - run: uv tool install "$SOURCE"
        env:
          SOURCE: ${{ vars.TUI_EVAL_SOURCE }}
      - id: restore
        uses: actions/cache/restore@v5
        with:
          path: tui-eval.db*
          key: tui-eval-${{ github.run_id }}-${{ github.run_attempt }}
          restore-keys: tui-eval-
      - name: Run the suite and gate it
        run: |
          if [ "$ACCEPT" = true ]; then
            tui-eval run suite.yaml >> "$GITHUB_STEP_SUMMARY" || [ $? -eq 3 ]
            tui-eval gate --accept
          else
            tui-eval run suite.yaml --gate >> "$GITHUB_STEP_SUMMARY"
          fi
        env:
          ACCEPT: ${{ inputs.accept }}
          OPENAI_API_KEY: ${{ secrets.OPENAI_API_KEY }}
      # The newest cache is the one restored, so a database without a baseline must not be saved.
      - if: success() || (always() && steps.restore.outputs.cache-matched-key != '')
        uses: actions/cache/save@v5
        with:
          path: tui-eval.db*
          key: tui-eval-${{ github.run_id }}-${{ github.run_attempt }}
