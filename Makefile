PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/.installed

SMOKE := $(BIN)/steer-eval --model HuggingFaceTB/SmolLM2-135M-Instruct --tasks ci_smoke --no_cache

.PHONY: demo test gate baseline site bench

demo: $(INSTALLED)
	$(BIN)/steer-eval --model HuggingFaceTB/SmolLM2-135M-Instruct --tasks awareness_ood

test: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	if command -v actionlint >/dev/null; then actionlint; fi
	$(BIN)/pytest --numprocesses 2
	$(MAKE) gate

gate: $(INSTALLED)
	rm -rf results/gate
	$(SMOKE) --output_path results/gate >/dev/null
	$(BIN)/steer-eval compare tests/baseline results/gate --any_change

baseline: $(INSTALLED)
	$(SMOKE) --output_path results/baseline/results.json >/dev/null
	rm -rf tests/baseline results/baseline/report_*
	mv results/baseline tests/baseline

site: $(INSTALLED)
	$(BIN)/steer-eval leaderboard leaderboards/results --output_path site

bench: $(INSTALLED)
	$(BIN)/python benchmarks/awareness_grid.py
	$(BIN)/python benchmarks/lm_eval_sweeps.py
	$(BIN)/python benchmarks/long_replies.py
	$(BIN)/python benchmarks/pattern_judges.py
	$(BIN)/python benchmarks/api_judge.py
	$(BIN)/python benchmarks/training.py
	$(BIN)/python benchmarks/error_rates.py
	$(BIN)/python benchmarks/strength_search.py
	$(BIN)/python benchmarks/pages.py

$(INSTALLED): pyproject.toml constraints.txt
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable '.[dev]'
	# A test compares with repeng, which asks for NumPy 1 but runs on 2.
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --no-deps repeng
	touch $@
