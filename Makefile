PYTHON ?= python3
BIN := .venv/bin
# The release that the tests were run with. `make TORCH=torch` takes the newest.
TORCH ?= torch==2.13.0
PYTEST := OMP_NUM_THREADS=1 ITK_GLOBAL_DEFAULT_NUMBER_OF_THREADS=1 \
	$(BIN)/pytest --numprocesses logical --maxprocesses 4 --dist worksteal
PEERS := .peers/nnunet/.installed .peers/totalsegmentator/.installed

.PHONY: all demo test scores test-peers test-windows gpu-check lint benchmark

all: .venv/.installed

demo: .venv/.installed
	$(BIN)/shufflemixer demo

test: .venv/.test-tools
	.ci/system-packages
	$(PYTEST) -m 'not scores and not peers'

scores: .venv/.test-tools
	.ci/system-packages
	$(PYTEST) -m scores

test-peers: .venv/.test-tools $(PEERS)
	$(BIN)/pytest -rP -m peers Testing/Peers

test-windows:
	Testing/Windows/run $(ARGS)

gpu-check: .venv/.test-tools
	$(BIN)/python Benchmarks/gpu_check.py

lint: .venv/.test-tools
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

benchmark: .venv/.test-tools $(PEERS)
	.ci/system-packages
	$(BIN)/python -m compileall -q ShuffleMixerCore ShuffleMixerSeg # as pip has done for MONAI
	$(BIN)/python Benchmarks/large_ct.py
	PYTHONPATH=Testing $(BIN)/python Benchmarks/peers.py
	$(BIN)/python Benchmarks/head_speed.py
	$(BIN)/python Benchmarks/measurements.py
	$(BIN)/python Benchmarks/networks.py
	$(BIN)/python Benchmarks/attention.py

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/.installed: pyproject.toml ShuffleMixerCore/requirements.txt | $(BIN)/pip
	$(BIN)/pip install --quiet '$(TORCH)'
	$(BIN)/pip install --quiet --editable .
	touch $@

.venv/.test-tools: .venv/.installed
	$(BIN)/pip install --quiet --editable '.[test]'
	touch $@

.peers/nnunet/.installed: PEER := nnunetv2==2.8.1
.peers/totalsegmentator/.installed: PEER := nnunetv2==2.8.1 TotalSegmentator==2.18.0
# Neither uses torchvision, which they import, and whose kernels do not load beside a CPU build of torch.
.peers/%/.installed:
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/pip install --quiet '$(TORCH)' $(PEER)
	truncate --size 0 $(@D)/lib/*/site-packages/torchvision/_meta_registrations.py
	touch $@
