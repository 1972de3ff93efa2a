PYTHON ?= python3

.PHONY: run test test-fast test-oldest test-as-user lint translations stubs reference bench

run: .venv/installed
	@echo "In another terminal: . $(CURDIR)/.venv/bin/activate && ql3 --help"
	@exec .venv/bin/ql3 serve $(ARGS)

test: lint
	@tests/system-packages.sh
	.venv/bin/pytest -n 3 $(ARGS)

test-fast: .venv/installed-dev
	.venv/bin/pytest -n 3 tests/fast $(ARGS)

# The tests, with the oldest release of each dependency that pyproject.toml allows.
test-oldest: .venv-oldest/installed
	@tests/system-packages.sh .venv-oldest
	.venv-oldest/bin/pytest -n 3 $(ARGS)

# For root: the tests, in a copy of the checkout, as the ordinary account ACCOUNT.
test-as-user:
	@tests/as-user.sh "$(ACCOUNT)" $(ARGS)

lint: .venv/installed-dev
	.venv/bin/ruff check
	.venv/bin/ruff format --check
	.venv/bin/mypy
	.venv/bin/lint-imports

translations: .venv/installed-dev
	.venv/bin/python tools/translations.py

stubs: .venv/installed-dev
	.venv/bin/python tools/stubs.py

reference: .venv/installed
	.venv/bin/python tools/reference.py

bench:
	$(PYTHON) -m venv .venv-bench
	.venv-bench/bin/pip install --quiet --editable '.[postgres]' --requirement benchmarks/requirements.txt
	.venv-bench/bin/python -m compileall -q src
	.venv-bench/bin/python benchmarks/peers.py $(ARGS)

.venv/bin/pip:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml | .venv/bin/pip
	.venv/bin/pip install --quiet --editable .
	.venv/bin/python -m compileall -q src
	@touch $@

.venv/installed-dev: pyproject.toml | .venv/bin/pip
	.venv/bin/pip install --quiet --editable '.[dev]'
	.venv/bin/python -m compileall -q src
	@touch $@ .venv/installed

.venv-oldest/installed: pyproject.toml tools/lower_bounds.py
	$(PYTHON) -m venv --clear .venv-oldest
	$(PYTHON) tools/lower_bounds.py > .venv-oldest/bounds.txt
	.venv-oldest/bin/pip install --quiet --constraint .venv-oldest/bounds.txt --editable '.[dev]'
	.venv-oldest/bin/python -m compileall -q src
	@touch $@
