PYTHON ?= python3
JOBS ?= auto
# Tests on the real clock spend much of their time waiting.
WAITING_JOBS ?= 4
ON_THE_CLOCK := (realtime or browser) and not models
BIN := .venv/bin

.PHONY: demo test test-fast clients lint docs soak bench

demo:
	@test -f .venv/.local || echo 'First this installs the Python packages into .venv, then the demo downloads about 1.3 GB of models.'
	@$(MAKE) --no-print-directory --silent .venv/.local
	@$(BIN)/trio-agent demo

# Three rounds, so that tests on the real clock never share the CPU with a model or a long
# simulation. A model uses every core. All rounds run; one that selects no test (5) has not failed.
test: .venv/.dev
	@failed=0; \
	round() { $(BIN)/pytest "$$@" $(PYTEST_ARGS) || [ $$? = 5 ]; }; \
	round -n $(JOBS) --dist worksteal -m 'not (models or realtime or browser)' || failed=1; \
	round -n $(WAITING_JOBS) --dist worksteal -m '$(ON_THE_CLOCK)' || \
		{ echo 'Running those that failed again, each with the CPU to itself.'; \
		$(BIN)/pytest --last-failed --last-failed-no-failures all -m '$(ON_THE_CLOCK)' $(PYTEST_ARGS); } || failed=1; \
	round -m models || failed=1; \
	exit $$failed

# The ignored folders have only tests with servers, and their vendors' SDKs take long to import.
test-fast: .venv/.dev
	$(BIN)/pytest -q -n $(JOBS) --dist worksteal --ignore tests/hosted --ignore tests/openai_api \
		-m 'not (models or realtime or browser or programs or servers or slow)' $(PYTEST_ARGS)

clients: tests/clients/dist/livekit.js

tests/clients/dist/livekit.js: $(wildcard tests/clients/*.js tests/clients/*.json)
	cd tests/clients && npm ci --silent --ignore-scripts && npm run --silent build

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: .venv/.dev
	$(BIN)/mkdocs build

soak: .venv/.dev
	$(BIN)/python tests/random_calls/soak.py

bench: .venv/.dev
	$(BIN)/python benchmarks/peers/run.py

# A stamp for each extra, so that a changed pyproject.toml installs again.
.venv/.%: pyproject.toml
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Python 3.11 or later is needed. Name one with: make PYTHON=python3.12")'
	@test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	@echo 'Installing trio-agent[$*], a dot for each step'
	@{ $(BIN)/pip install --progress-bar off --editable '.[$*]' && touch $@; } \
		| while read -r _; do printf .; done; echo
	@test $@ -nt pyproject.toml
