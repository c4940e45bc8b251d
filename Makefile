BIN := .venv/bin
LOCK := $(BIN)/uv pip compile --quiet --no-header --no-annotate --python-version 3.11
AUDIT := results/audit-2016
AUDIT_LOG := results/logs/audit-2016.log
# Every job is a new Python, which would compile its imports again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: setup run lint quick test bench schema lock

setup: .venv/installed

.venv/installed: pyproject.toml envs/driver.lock
	@python3 -c 'import sys; sys.exit(sys.version_info < (3, 11) and "scalestudy needs python3 to be 3.11 or later")'
	python3 -m venv .venv
	$(BIN)/python -m pip install --quiet --constraint envs/driver.lock uv
	$(BIN)/uv pip install --quiet --compile-bytecode --python $(BIN)/python --requirement envs/driver.lock --editable .
	@touch $@

run: setup
	@$(BIN)/scalestudy run
	@$(BIN)/scalestudy audit examples/mxnet-2016.csv --devices 128 --device P40 --out $(AUDIT) \
		>$(AUDIT_LOG) 2>&1 || { cat $(AUDIT_LOG); exit 1; }
	@echo "The 2016 claim of 109x on 128 GPUs, and what 128 P40s would do: $(abspath $(AUDIT))/report.html"

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/snakefmt --check Snakefile rules
	$(BIN)/snakemake --lint

quick: lint
	$(BIN)/pytest --numprocesses 2 -m "not slow"

test: lint
	$(BIN)/pytest --numprocesses 4 --dist loadgroup --no-loadscope-reorder

bench: setup
	status=0; for name in conclusions data tokenising training language syncs probe diagnosis prediction layouts scale launcher cluster first_run; do $(BIN)/python benchmarks/$$name.py || status=1; done; exit $$status

schema: setup
	$(BIN)/python -m scalestudy.config.reference
	$(BIN)/python -m scalestudy.results.reference > docs/columns.md
	$(BIN)/python docs/column_index.py

lock: setup
	$(LOCK) --universal --extra dev pyproject.toml -o envs/driver.lock
	$(LOCK) --python-platform linux --override envs/overrides.in envs/mxnet-cpu.in -o envs/mxnet-cpu.lock
	$(LOCK) --python-platform linux --override envs/overrides.in envs/mxnet-gpu.in -o envs/mxnet-gpu.lock
	$(LOCK) --python-platform x86_64-manylinux_2_28 envs/torch.in -o envs/torch.lock
	$(LOCK) --python-platform x86_64-manylinux_2_28 envs/torch-cuda12.in -o envs/torch-cuda12.lock
	$(LOCK) --python-platform x86_64-manylinux_2_28 --constraint envs/torch.lock envs/trainers.in -o envs/trainers.lock
