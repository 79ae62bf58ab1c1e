PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/.installed

.PHONY: demo test bench

demo: $(INSTALLED)
	$(BIN)/steer-eval --model HuggingFaceTB/SmolLM2-135M-Instruct --tasks awareness_ood

test: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/pytest

bench: $(INSTALLED)
	$(BIN)/python benchmarks/awareness_grid.py
	$(BIN)/python benchmarks/lm_eval_sweeps.py
	$(BIN)/python benchmarks/long_replies.py
	$(BIN)/python benchmarks/pattern_judges.py
	$(BIN)/python benchmarks/api_judge.py
	$(BIN)/python benchmarks/training.py
	$(BIN)/python benchmarks/error_rates.py

$(INSTALLED): pyproject.toml constraints.txt
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable '.[dev]'
	# A test compares with repeng, which asks for NumPy 1 but runs on 2.
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --no-deps repeng
	touch $@
