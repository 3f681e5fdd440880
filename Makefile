# Each target first creates .conda/ from environment.yml, if needed.
CONDA ?= $(firstword $(foreach tool,micromamba mamba conda,$(shell command -v $(tool) 2>/dev/null)) $(MAMBA_EXE) $(CONDA_EXE))
MODEL ?= v2f
PYTHON := PYTHONNOUSERSITE=1 .conda/bin/python

.PHONY: demo test lint env

demo: env  # MODEL=gbs runs the NMS-free family
	@$(PYTHON) -m crowdped demo --model $(MODEL)

test: env
	$(PYTHON) -m pytest

lint: env
	.conda/bin/ruff check .
	.conda/bin/ruff format --check .
	$(PYTHON) -m mypy

env: .conda/.ready

.conda/.ready: environment.yml environment-pip.txt
	@test -n "$(CONDA)" || { echo "Install micromamba, mamba or conda first: https://conda-forge.org/download/"; exit 1; }
	rm -rf .conda
	CONDA_ALWAYS_YES=true MAMBA_ALWAYS_YES=true "$(CONDA)" env create --quiet --prefix "$(CURDIR)/.conda" --file environment.yml
	$(PYTHON) -m pip install --quiet --root-user-action ignore --no-deps --requirement environment-pip.txt
	$(PYTHON) -m pip install --quiet --root-user-action ignore --no-deps --no-build-isolation --editable .
	touch $@
