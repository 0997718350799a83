PYTHON ?= python3
ARGS ?=

BIN := .venv/bin
UV := .bootstrap/bin/uv
PYTEST := PATH="$(CURDIR)/$(BIN):$$PATH" $(BIN)/pytest
AXE := .bootstrap/axe/node_modules/axe-core/axe.min.js

# uv ignores pip's settings, and a local wheelhouse can save a 3 GB download of torch.
ifdef PIP_FIND_LINKS
comma := ,
UV_FIND_LINKS ?= $(subst $() ,$(comma),$(strip $(PIP_FIND_LINKS)))
export UV_FIND_LINKS
endif

# Without bytecode, each new Python takes twice as long to import the builder or torch.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: site serve test test-parallel lint check-site gpu-check clean

site: .venv/.builder
	$(BIN)/site-builder build $(ARGS)

serve: .venv/.builder
	$(BIN)/site-builder serve $(ARGS)

test: .venv/.dev $(AXE)
ifdef ARGS
	$(MAKE) lint
	$(PYTEST) $(ARGS)
else
	$(BIN)/python -m tests.ceilings
	$(MAKE) -j2 lint test-parallel
	$(PYTEST) -m alone
endif

# Many tests wait for a process, so it takes three workers to keep two cores busy.
test-parallel: .venv/.dev $(AXE)
	$(PYTEST) -m "not alone" --numprocesses 3 --dist loadgroup --no-loadscope-reorder

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

# The browser checks, on the site that `make site` wrote.
check-site: site .venv/.dev $(AXE)
	SITE_UNDER_TEST=output $(BIN)/pytest --numprocesses 2 --dist worksteal tests/browser/test_site_quality.py

# Installs nothing: it uses the torch of the Python on PATH.
gpu-check: export PYTHONPATH := .:tools$(if $(PYTHONPATH),:$(PYTHONPATH))
gpu-check:
	@status=0; $(PYTHON) benchmarks/gpu_check.py $(ARGS) || status=$$?; \
	[ $$status != 2 ] || exit 2; \
	if $(PYTHON) -c "import pytest" 2>/dev/null; then \
		$(PYTHON) -m pytest -q -m gpu tests/harness/test_gpu.py || status=1; \
	else echo "That Python has no pytest, so the tests marked gpu did not run."; fi; \
	if $(PYTHON) -c "import site_builder.cli.building, site_builder.render.site" 2>/dev/null; then \
		$(PYTHON) benchmarks/gpu_match.py $(ARGS) || status=1; \
	else echo "That Python lacks site-builder's dependencies, so no match was played."; fi; \
	exit $$status

clean:
	rm -rf .venv .bootstrap

$(UV):
	mkdir -p .bootstrap/bin
	if $(PYTHON) -m pip --version >/dev/null 2>&1; then \
		PIP_ROOT_USER_ACTION=ignore $(PYTHON) -m pip install -q --upgrade --target .bootstrap "uv>=0.13,<0.15"; \
	elif command -v uv >/dev/null; then ln -sf "$$(command -v uv)" $@; \
	else $(PYTHON) -m venv .bootstrap && .bootstrap/bin/pip install -q "uv>=0.13,<0.15"; fi

.venv/pyvenv.cfg: | $(UV)
	$(UV) venv -q --no-project --python "$$($(PYTHON) -c 'import sys; print(sys.executable if sys.version_info >= (3, 11) else ">=3.11")')" .venv

.venv/.builder: pyproject.toml | .venv/pyvenv.cfg $(UV)
	$(UV) pip install -q --python $(BIN)/python -e .
	touch $@

.venv/.dev: pyproject.toml tools/pyproject.toml | .venv/pyvenv.cfg $(UV)
	$(UV) pip install -q --python $(BIN)/python -e ".[ray]" -e tools --group dev
	touch $@

$(AXE):
	if command -v npm >/dev/null; then \
		npm install --silent --no-save --no-audit --no-fund --prefix .bootstrap/axe axe-core@4.14.1; \
	else echo "There is no npm to fetch axe-core, so the accessibility test will be skipped."; fi
