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
	$(BIN)/python benchmarks/pattern_judges.py
	$(BIN)/python benchmarks/api_judge.py
	$(BIN)/python benchmarks/training.py

$(INSTALLED): pyproject.toml constraints.txt
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@
