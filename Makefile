EXAMPLE := examples/small_cnn

# A Python with the packages of benches/yardstick/requirements.txt.
PYTHON ?= python3
# The OpInfo seed. Known refusals are listed for seed 0.
SEED ?= 0
CARGO_TARGET_DIR ?= target
RELEASE = $(CARGO_TARGET_DIR)/release/opsmith
CASES = $(CARGO_TARGET_DIR)/$@
SCORE = OPSMITH_CACHE=off $(PYTHON) benches/yardstick/score.py $(CASES) \
	$(if $(filter 0,$(SEED)),--known benches/yardstick/refusals.toml)
# ONNX Runtime would otherwise report each benchmark to its maker.
export ORT_DISABLE_TELEMETRY = 1

.PHONY: run test build wheel mlir vulkan gpu-check cuda conformance conformance-slice interop bench bench-batches bench-architectures bench-quantised bench-generation bench-steps bench-ops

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

# The command and the Python package as one wheel in dist/, for any x86-64 Linux. It needs micromamba.
wheel: mlir
	scripts/build-wheel.sh

# Scores the compiler on PyTorch's OpInfo database; see docs/coverage.md.
conformance: build
	rm -rf $(CASES)
	$(PYTHON) benches/yardstick/opinfo.py $(CASES) --seed $(SEED)
	$(SCORE) --runner $(RELEASE) --min-pass 0.97

# The same on one op in 24, with the debug build that the tests use.
conformance-slice: mlir
	cargo test --locked --workspace --no-run
	rm -rf $(CASES)
	$(PYTHON) benches/yardstick/opinfo.py $(CASES) --seed $(SEED) --every 24
	$(SCORE) --runner $(CARGO_TARGET_DIR)/debug/opsmith

# Sends our MLIR through torch-mlir, mlir-opt and IREE; see docs/mlir-output.md.
THROUGH = $(PYTHON) benches/yardstick/score.py $(CASES) --runner
interop: build
	test -d $(CASES) || $(PYTHON) benches/yardstick/interop.py $(CASES)
	for route in torch linalg tosa stablehlo; do \
		$(THROUGH) "$(PYTHON) benches/yardstick/through.py $$route $(RELEASE)" --min-pass 1 || exit; \
	done
	PYTHONPATH=benches/yardstick $(PYTHON) benches/linalg_on_iree.py $(CASES) --runner $(RELEASE)

# Prints the tables of docs/performance.md, and draws its chart. It needs a quiet machine.
PEERS ?= eager,onnxruntime,openvino,inductor
ROUNDS ?= 3
SPEED = $(PYTHON) benches/yardstick/speed.py $(CASES) --runner $(RELEASE) --rounds $(ROUNDS)
SEVEN = --peers $(PEERS) --only '^(distilgpt2|lstm|minilm|mobilenet_v2|resnet18|resnet50|vit_base)$$'
bench: build
	test -d $(CASES) || $(PYTHON) benches/yardstick/models.py $(CASES) --formats pt2,onnx
	$(SPEED) $(SEVEN) --threads 1 --json $(CASES)-1.json
	$(SPEED) $(SEVEN) --threads 2 --json $(CASES)-2.json
	$(PYTHON) benches/report.py $(CASES)-1.json $(CASES)-2.json --chart docs/speed.svg
	PYTHONPATH=benches/yardstick $(PYTHON) benches/twins.py $(CASES) --runner $(RELEASE)
	PYTHONPATH=benches/yardstick $(PYTHON) benches/cores.py $(CASES) --runner $(RELEASE)

# The same for ResNet-50 and MiniLM at batch 16 and 64.
bench-batches: build
	test -d $(CASES) || PYTHONPATH=benches/yardstick $(PYTHON) benches/batches.py $(CASES) --formats pt2,onnx
	$(SPEED) --threads 2

# The same for eight more architectures, beside eager PyTorch, ONNX Runtime and OpenVINO.
bench-architectures: build
	test -d $(CASES) || PYTHONPATH=benches/yardstick $(PYTHON) benches/architectures.py $(CASES) --full-size
	$(SPEED) --threads 1
	$(SPEED) --threads 2

# The same for quantised twins of those models, beside ONNX Runtime and OpenVINO.
QUANTISED_PEERS ?= onnxruntime,onnxruntime-exact,openvino
QUANTISED_SPEED = $(PYTHON) benches/yardstick/speed.py $(CASES) --runner $(RELEASE) \
	--rounds $(ROUNDS) --groups model-quantised --peers $(QUANTISED_PEERS)
bench-quantised: build
	test -d $(CASES)-float || $(PYTHON) benches/yardstick/models.py $(CASES)-float --formats pt2,onnx
	test -d $(CASES) || $(PYTHON) benches/yardstick/quantised.py $(CASES)-float $(CASES)
	$(QUANTISED_SPEED) --threads 1
	$(QUANTISED_SPEED) --threads 2

# A prompt and a token beside llama.cpp. It needs benches/yardstick/requirements-generation.txt.
GENERATION = $(PYTHON) benches/yardstick/generation.py $(CASES) --runner $(RELEASE) --rounds $(ROUNDS)
bench-generation: build
	$(GENERATION) --threads 1
	$(GENERATION) --threads 2
	OPSMITH_BIN=$(RELEASE) PYTHONPATH=python $(PYTHON) benches/conversations.py

# Single steps that real models contain, beside eager PyTorch.
bench-steps: build
	OPSMITH_CACHE=off $(PYTHON) benches/yardstick/cliffs.py $(CASES) --runner $(RELEASE) --max-ratio 1.5

# A large sample of each OpInfo operator, beside eager PyTorch. Its cases take about 3 GB.
bench-ops: build
	OPSMITH_CACHE=off PYTHONPATH=benches/yardstick $(PYTHON) benches/large_ops.py $(CASES) --runner $(RELEASE)

# Installs MLIR 22 if it is missing.
mlir:
	@scripts/install-mlir.sh

# Installs Vulkan with Mesa's software driver, which the GPU tests can run on, if it is missing.
vulkan:
	@scripts/install-vulkan.sh

# One archive that checks and times opsmith on any machine with a GPU and PyTorch; see docs/gpu.md.
gpu-check: build
	benches/gpu/pack.sh $(RELEASE) $(PYTHON) $(CARGO_TARGET_DIR)/opsmith-gpu-check.tar.xz

# On a machine with an NVIDIA GPU: runs the GPU tests through CUDA, and then that check.
cuda: gpu-check
	OPSMITH_TEST_DEVICE=cuda cargo test --locked --release --test suite gpu::
	tar -C $(CARGO_TARGET_DIR) -xf $(CARGO_TARGET_DIR)/opsmith-gpu-check.tar.xz
	$(PYTHON) $(CARGO_TARGET_DIR)/opsmith-gpu-check/check.py --report $(CARGO_TARGET_DIR)/report.md
