EXAMPLE := examples/small_cnn

.PHONY: run test build mlir

# Compiles a small model, runs it, and checks it against outputs that PyTorch computed.
run: mlir
	cargo run --locked -- run $(EXAMPLE)/model.pt2 \
		--inputs $(EXAMPLE)/inputs.safetensors --expect $(EXAMPLE)/expected.safetensors

# Every test. None needs Python.
test: mlir
	cargo test --locked --workspace

# The optimised command, as target/release/opsmith.
build: mlir
	cargo build --locked --release

# Installs MLIR 22 if it is missing.
mlir:
	@scripts/install-mlir.sh
