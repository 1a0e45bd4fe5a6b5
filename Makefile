PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
PIP := $(BIN)/python -m pip install --quiet --disable-pip-version-check --constraint constraints.txt

.PHONY: demo test quick lint pytest docs

demo: $(VENV)/.product
	@$(BIN)/python -c "import sys; sys.tracebacklimit = 0; import seqprob; seqprob.datasets.tickets('tickets.csv')"
	@$(BIN)/seqprob compare tickets.csv --id case --symbol activity --time time --covariates priority,channel --effort quick

test: pytest lint docs

lint: $(VENV)/.tools
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy seqprob
	$(BIN)/lint-imports --no-cache

pytest: $(VENV)/.tools
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist worksteal

quick: $(VENV)/.tools
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist worksteal -m "not slow"

docs: $(VENV)/.tools
	$(BIN)/python docs/site/build.py

# torch goes first, alone, so that nothing else chooses its build.
$(VENV)/.product: pyproject.toml constraints.txt
	@echo "Installing seqprob into $(VENV). This takes a few minutes, once."
	@$(PYTHON) -m venv $(VENV)
	@$(PIP) torch==2.13.0
	@$(PIP) --editable .
	@touch $@

$(VENV)/.tools: $(VENV)/.product
	$(PIP) --editable '.[dev]'
	@touch $@
