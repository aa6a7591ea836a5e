PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/.installed
GRAPHIQL := gateway/dashboard/static/graphiql/vendor/LICENSES.txt
# Tests spend most of their time waiting, so it takes several processes to keep two cores busy.
PROCESSES ?= 5
PYTEST = $(BIN)/pytest --numprocesses $(PROCESSES) --dist worksteal
QUICK := smoke or not heavy
# Without bytecode, every program that a test starts would compile Muster anew.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: run demo test test-heavy test-browser test-all test-platforms chaos bench lint schema

# Serve on 127.0.0.1:8080. Pass options as in: make run ARGS="--port 9000"
run: $(INSTALLED) $(GRAPHIQL)
	$(BIN)/muster serve $(ARGS)

# Serve a simulated fleet from a scratch database, and print a link to its dashboard.
demo: $(INSTALLED) $(GRAPHIQL)
	$(BIN)/muster serve --demo $(ARGS)

# The quick suite. A path runs every test under it, as in: make test ARGS=tests/browser
test: $(INSTALLED) $(GRAPHIQL)
	$(PYTEST) $(if $(filter tests/%,$(ARGS)),,-m "$(QUICK)" --ignore tests/browser) $(ARGS)

# All that `test` and `test-browser` leave out.
test-heavy: $(INSTALLED) $(GRAPHIQL)
	$(PYTEST) -m "not ($(QUICK))" --ignore tests/browser $(ARGS)

# Chromium keeps the cores busy by itself.
test-browser: PROCESSES = 3
# Never beside the containers: Chromium fails its queued requests whenever a network interface comes or goes.
test-browser: $(INSTALLED) $(GRAPHIQL)
	$(PYTEST) tests/browser $(ARGS)

test-all: test test-heavy test-browser

# A task from end to end on Debian's Python and PostgreSQL, and on conda-forge's newest. Needs micromamba.
test-platforms:
	.ci/platform debian $(ARGS)
	.ci/platform conda-forge $(ARGS)

# 100 faults and 100,000 operations on each database. For its options: make chaos ARGS=--help
chaos: $(INSTALLED)
	$(BIN)/python -m tests.chaos $(ARGS)

# Needs Linux, Node and PostgreSQL. For its options: make bench ARGS=--help
bench: $(INSTALLED) bench/baselines/node_modules/.package-lock.json bench/baselines/.venv/.installed
	$(BIN)/python -m bench $(ARGS)

bench/baselines/node_modules/.package-lock.json: bench/baselines/package-lock.json
	cd bench/baselines && npm ci --no-audit --no-fund

bench/baselines/.venv/.installed: bench/baselines/requirements.txt
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/pip install --quiet --disable-pip-version-check --requirement $<
	touch $@

lint: $(INSTALLED)
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/muster schema | diff -u schema/schema.graphql - || { echo "Run: make schema"; exit 1; }

# Written aside first, so that a failure leaves the committed file whole.
schema: $(INSTALLED)
	$(BIN)/muster schema > .venv/schema.graphql
	mv .venv/schema.graphql schema/schema.graphql

$(GRAPHIQL): $(addprefix gateway/dashboard/graphiql/,package.json package-lock.json install.mjs)
	@! command -v npm > /dev/null || node gateway/dashboard/graphiql/install.mjs \
		|| echo "Warning: GraphiQL could not be installed, so its page will load it from a CDN." >&2

$(INSTALLED): pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("Muster needs Python 3.11 or later. Name one, as in: make PYTHON=python3.12")'
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --disable-pip-version-check --constraint constraints.txt --editable '.[dev]'
	touch $@
