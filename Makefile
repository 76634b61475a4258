EXAMPLE := examples/small_cnn

# A Python with benches/yardstick/requirements-opinfo.txt, and the OpInfo seed. Known refusals are
# listed for seed 0.
PYTHON ?= python3
SEED ?= 0
CARGO_TARGET_DIR ?= target
CASES = $(CARGO_TARGET_DIR)/$@
SCORE = OPSMITH_CACHE=off $(PYTHON) benches/yardstick/score.py $(CASES) \
	$(if $(filter 0,$(SEED)),--known benches/yardstick/refusals.toml)

.PHONY: run test build mlir vulkan cuda conformance conformance-slice

# Compiles a small model, runs it, and checks it against outputs that PyTorch computed.
run: mlir
	cargo run --locked -- run $(EXAMPLE)/model.pt2 \
		--inputs $(EXAMPLE)/inputs.safetensors --expect $(EXAMPLE)/expected.safetensors

# Every test. None needs Python.
test: mlir vulkan
	@scripts/install-test-tools.sh
	cargo test --locked --workspace

# The optimised command, as target/release/opsmith.
build: mlir
	cargo build --locked --release

# Scores the compiler on PyTorch's OpInfo database; see docs/coverage.md.
conformance: build
	rm -rf $(CASES)
	$(PYTHON) benches/yardstick/opinfo.py $(CASES) --seed $(SEED)
	$(SCORE) --runner $(CARGO_TARGET_DIR)/release/opsmith --min-pass 0.97

# The same on one op in 24, with the debug build.
conformance-slice: mlir
	cargo build --locked
	rm -rf $(CASES)
	$(PYTHON) benches/yardstick/opinfo.py $(CASES) --seed $(SEED) --every 24
	$(SCORE) --runner $(CARGO_TARGET_DIR)/debug/opsmith

# Installs MLIR 22 if it is missing.
mlir:
	@scripts/install-mlir.sh

# Installs Vulkan with Mesa's software driver, which the GPU tests can run on, if it is missing.
vulkan:
	@scripts/install-vulkan.sh

# On a machine with an NVIDIA GPU: runs the GPU tests through CUDA, then checks and times models
# beside PyTorch. PYTHON must have the packages of benches/yardstick/requirements.txt.
PYTHON ?= python3
cuda: build
	OPSMITH_TEST_DEVICE=cuda cargo test --locked --release --test suite gpu::
	$(PYTHON) benches/gpu.py --device cuda
