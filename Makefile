PYTHON ?= python3
# PyTorch's build: auto, pypi, cpu, or a CUDA version such as cu126.
TORCH ?= auto
# For `make space`: cpu, zerogpu or docker.
HARDWARE ?= cpu
BIN := .venv/bin

.PHONY: install install-dev run test lint lint-python lint-js format-js lock space

install: .venv/installed
install-dev: .venv/installed-dev

.venv/installed: requirements.lock requirements.txt pyproject.toml
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "AspectLens needs Python 3.11 or newer. Name one: make PYTHON=python3.12")'
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	deploy/install-requirements $(BIN)/python '$(TORCH)' --editable .
	deploy/fetch-spacy-model $(BIN)/python
	touch $@

.venv/installed-dev: .venv/installed
	deploy/install-requirements $(BIN)/python pypi --editable '.[dev]'
	touch $@

run: install
	$(BIN)/aspectlens serve

test: install-dev
	OMP_NUM_THREADS=1 $(BIN)/python -m pytest --numprocesses 2 --dist loadfile

lint: lint-python lint-js

lint-python: install-dev
	.ci/lint-python

# These two need Node.js. FILES limits them to some paths.
lint-js:
	@.ci/lint-js $(FILES)

format-js:
	@.ci/lint-js --write $(FILES)

# Keeps the locked versions that still fit. UPGRADE=--upgrade takes the newest instead.
lock:
	$(BIN)/uv pip compile pyproject.toml --all-extras --universal --python-version 3.11 $(UPGRADE) \
		--custom-compile-command 'make lock' --output-file requirements.lock --quiet

space: install-dev
	$(if $(REPO),,$(error Name the Space: make space REPO=owner/name))
	$(BIN)/python -m deploy.space upload '$(REPO)' --hardware '$(HARDWARE)'
