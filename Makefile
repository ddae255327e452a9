# Each target installs what it needs, into .venv and .tools, and says so.
PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo quick test lint trials benchmarks tools

demo: tools .venv/runtime
	$(BIN)/devspace demo

quick: tools .venv/dev
	$(BIN)/pytest -q -n 3 --dist worksteal -m quick

test: tools .venv/dev .tools/clis/installed .tools/github/installed
	@sh scripts/system-tools.sh gh ssh-keygen
	$(BIN)/pytest -q -n 6 --dist worksteal

lint: .venv/dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache --no-logo

trials: tools .venv/dev .tools/clis/installed .tools/github/installed
	@sh scripts/system-tools.sh gh ssh-keygen
	sh scripts/trial-tools.sh
	sh scripts/git-tools.sh
	$(BIN)/pytest -q -n 6 --dist worksteal -m trial --timeout 1800
	sh scripts/other-versions.sh lowest
	sh scripts/other-versions.sh newest

benchmarks: tools .venv/dev .tools/clis/installed
	$(BIN)/python -m benchmarks

tools:
	@sh scripts/system-tools.sh git tmux bwrap

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "devspace needs Python 3.11 or later. Run: make PYTHON=python3.11")'
	@$(PYTHON) -c 'import ensurepip' 2>/dev/null || sh scripts/system-tools.sh python3-venv
	$(PYTHON) -m venv .venv

.venv/runtime: pyproject.toml constraints.txt | $(BIN)/python
	@echo "Installing devspace and its libraries into .venv"
	$(BIN)/pip install -q -c constraints.txt -e .
	@touch $@

.venv/dev: pyproject.toml constraints.txt | $(BIN)/python
	@echo "Installing devspace, its libraries and the test tools into .venv"
	$(BIN)/pip install -q -c constraints.txt -e '.[dev,slack]'
	@touch $@

.tools/clis/installed: tests/clis/package.json
	@sh scripts/system-tools.sh npm
	@echo "Installing the pinned agent CLIs from npm into .tools/clis"
	@mkdir -p .tools/clis && cp $< .tools/clis/
	cd .tools/clis && npm install --no-package-lock --ignore-scripts --no-audit --no-fund
	@touch $@

.tools/github/installed: scripts/github-schemas.sh
	@sh $<
	@touch $@
