# Publishes the leaderboards. In the repository's settings, the source of Pages must be GitHub Actions.
name: publish

on:
  push:
    branches: [main]
    paths: [leaderboards/**, steering_harness/boards/**, steering_harness/reports/**, steering_harness/results/**]
  workflow_dispatch:

permissions:
  contents: read

concurrency: pages

jobs:
  build:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
      - uses: actions/setup-python@v7
        with:
          python-version: "3.11"
          cache: pip
          cache-dependency-path: constraints.txt
      - name: Install
        run: |
          pip install --constraint constraints.txt --extra-index-url https://download.pytorch.org/whl/cpu torch
          pip install --constraint constraints.txt .
      - run: steer-eval leaderboard leaderboards/results --output_path site
      - uses: actions/upload-pages-artifact@v5
        with:
          path: site

  deploy:
    needs: build
    runs-on: ubuntu-latest
    permissions:
      pages: write
      id-token: write
    environment:
      name: github-pages
      url: ${{ steps.deployment.outputs.page_url }}
    steps:
      - id: deployment
        uses: actions/deploy-pages@v5
