# Fails a change that moves ci_smoke's figures. To accept such a change, run `make baseline` and commit the result.
name: gate

on:
  pull_request:
  push:
    branches: [main]

permissions:
  contents: read

jobs:
  gate:
    runs-on: ubuntu-latest
    timeout-minutes: 20
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
      - uses: actions/setup-python@v7
        with:
          python-version: "3.11"
          cache: pip
          cache-dependency-path: constraints.txt
      - uses: actions/cache@v6
        with:
          path: ~/.cache/huggingface/hub
          key: models-${{ hashFiles('tasks/smoke/*.yaml', 'judges/sentiment.yaml') }}
      - name: Install
        run: |
          pip install --constraint constraints.txt --extra-index-url https://download.pytorch.org/whl/cpu torch
          pip install --constraint constraints.txt .
      - name: Run the smoke tasks
        run: steer-eval --model HuggingFaceTB/SmolLM2-135M-Instruct --tasks ci_smoke --no_cache --output_path results
      - name: Compare them with the baseline
        shell: bash # which fails a pipe if any part of it fails
        run: steer-eval compare tests/baseline results --any_change --markdown | tee -a "$GITHUB_STEP_SUMMARY"
      - uses: actions/upload-artifact@v7
        if: ${{ !cancelled() }}
        with:
          name: results
          path: results
