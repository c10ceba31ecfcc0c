# `make demo` and `make test` set up .venv/ by themselves. They need Python 3.11 or 3.12.
PYTHON ?= $(shell for name in python3 python3.12 python3.11; do \
	$$name -c 'import sys; sys.exit(sys.version_info[:2] not in ((3, 11), (3, 12)))' 2>/dev/null \
	&& echo $$name && break; done)
BIN := .venv/bin

.PHONY: demo test lint

demo: .venv/.product
	$(BIN)/qurious demo

# The tests call commands in their own process, so they lack the huge pages that `qurious` asks for.
test: .venv/.tests
	GLIBC_TUNABLES=glibc.malloc.hugetlb=1 $(BIN)/pytest --numprocesses=2 --dist=loadgroup --no-loadscope-reorder

lint: .venv/.tests
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy qurious tasks tools
	$(BIN)/lint-imports

# requirements.txt pins everything. The demo installs only the part of it that the product needs.
.venv/.product: requirements.txt pyproject.toml
	@test -n "$(PYTHON)" || { echo "Qurious needs Python 3.11 or 3.12; try make PYTHON=/path/to/python"; exit 1; }
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --no-compile --constraint requirements.txt --editable .
	touch $@

.venv/.tests: .venv/.product
	$(BIN)/pip install --quiet --no-compile --requirement requirements.txt
	$(BIN)/python tools/install_spacy_model.py
	touch $@
