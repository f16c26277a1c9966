PYTHON ?= python3
BIN := .venv/bin
PIP := $(BIN)/pip install --quiet --disable-pip-version-check
VENDOR := examples/scoop/static/vendor
PEERS := .venv/peers
EMBEDDER := .venv/embedder
LOWEST := .venv/lowest

# With this set, each process that a test starts would compile Protege again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: run bench soak test quick lowest lowest-quick lowest-servers faults lint check-install assets try-assets real-model

# To change the ports: make run OPTIONS="--port 8000 --smtp-port 2526"
run: .venv/has-core try-assets
	$(BIN)/flask --app app protege dev $(OPTIONS)

test: .venv/has-dev try-assets
	$(BIN)/pytest --numprocesses auto --dist worksteal $(OPTIONS)

# The core's rules on SQLite, and one mail through a real process. It needs no other program.
QUICK := tests/core tests/gateway tests/harness tests/runs tests/tools \
	tests/end_to_end/test_first_start.py::test_the_printed_line_gets_an_answer_with_no_settings_at_all
quick: .venv/has-dev
	$(BIN)/pytest --numprocesses auto --dist worksteal -m "not slow" $(QUICK) $(OPTIONS)

lowest: lowest-quick lowest-servers

lowest-quick: $(LOWEST)/ready
	$(LOWEST)/bin/pytest --numprocesses auto --dist worksteal -m "not slow" $(QUICK) $(OPTIONS)

# On PostgreSQL these use psycopg2, which is SQLAlchemy 2.0's default driver.
ON_SERVERS := tests/db tests/faults/test_slow_tools.py::test_a_statement_that_never_ends_is_cancelled \
	tests/end_to_end/test_mail_to_reply.py::test_a_worker_in_another_process_is_woken_through_rq
lowest-servers: $(LOWEST)/ready
	$(LOWEST)/bin/pytest --numprocesses auto --dist worksteal $(ON_SERVERS) $(OPTIONS)
	$(BIN)/pytest tests/end_to_end/pinned_host.py $(OPTIONS)

# Each dependency is at its floor in pyproject.toml. The tools of the tests are the newest that fit.
$(LOWEST)/ready: .venv/has-dev
	$(BIN)/uv venv --quiet --clear --python $(BIN)/python $(LOWEST)
	$(BIN)/uv pip install --quiet --python $(LOWEST) --resolution lowest-direct \
		--editable '.[office,postgres]' --group lowest
	$(BIN)/uv pip install --quiet --python $(LOWEST) --compile-bytecode \
		beautifulsoup4 hypothesis playwright psutil pytest pytest-xdist trustme xlwt
	@touch $@

faults: .venv/has-dev
	$(BIN)/pytest --numprocesses auto --dist worksteal tests/faults $(OPTIONS)

lint: .venv/has-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Installs the wheel in one new environment and a git URL in another, and runs a new app in each.
check-install: .venv/has-dev
	$(BIN)/pytest --numprocesses 2 tests/cli/fresh_installs.py $(OPTIONS)

# The arrangement of docs/production.md under faults. For less: make soak OPTIONS="--mails 100"
soak: .venv/has-dev
	$(BIN)/pytest --quiet --exitfirst tests/soak/files_in_s3.py
	$(BIN)/python -m tests.soak $(OPTIONS)

# Every figure of docs/performance.md. For some: make bench ONLY="mail live"
ONLY ?= mail statements memory large_mail live console knowledge
NEEDED = $(if $(filter-out knowledge,$(ONLY)),$(PEERS)/ready assets) \
	$(if $(and $(filter knowledge,$(ONLY)),$(wildcard ../shared/knowledge)),$(EMBEDDER)/ready)
bench: .venv/has-dev $(NEEDED)
	export PEERS=$(PEERS)/bin/python EMBEDDER=$(EMBEDDER)/bin/python; \
	for one in $(ONLY); do $(BIN)/python -m benchmarks.$$one || exit; done

$(PEERS)/ready: benchmarks/peers/requirements.txt
$(EMBEDDER)/ready: benchmarks/knowledge/requirements.txt
$(PEERS)/ready $(EMBEDDER)/ready:
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/pip install --quiet --disable-pip-version-check --requirement $<
	@touch $@

# One mail, answered by a real model on llama.cpp. The first start installs both.
real-model: .venv/has-dev
	$(BIN)/pytest --capture=no tests/end_to_end/real_model.py

assets: $(VENDOR)/htmx.min.js

try-assets:
	@command -v npm >/dev/null && $(MAKE) --silent assets || [ -f $(VENDOR)/htmx.min.js ] || \
		echo "npm did not supply the front-end files, so the console will load them from a CDN."

$(VENDOR)/htmx.min.js: package.json
	npm install
	mkdir -p $(VENDOR)
	cp node_modules/axe-core/axe.min.js node_modules/socket.io-client/dist/socket.io.min.js $(VENDOR)
	cp node_modules/htmx.org/dist/htmx.min.js $@

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11))' || \
		{ echo "Protege needs Python 3.11 or later. Name one: make PYTHON=python3.12"; exit 1; }
	$(PYTHON) -m venv .venv

.venv/has-core: pyproject.toml | $(BIN)/pip
	$(PIP) --editable .
	@touch $@

.venv/has-dev: pyproject.toml | $(BIN)/pip
	$(PIP) uv # pip takes minutes over the providers' SDKs
	$(BIN)/uv pip install --quiet --python $(BIN)/python --compile-bytecode --editable '.[dev]'
	@touch $@
