# Builds the programs in $(OUT), each against a shared library of its model.
OPSMITH ?= opsmith
OUT ?= ../../target/c-examples
CFLAGS ?= -std=c99 -Wall -Wextra -Wpedantic -Werror
COMPILE = mkdir -p $(OUT) && $(OPSMITH) compile $< --emit shared -o $@ $(OPSMITH_FLAGS)

all: $(OUT)/sample $(OUT)/mnist $(OUT)/cnn $(OUT)/classify

$(OUT)/libsample.so: sample.pt2
	$(COMPILE) --abi memref --func-name sample_model
$(OUT)/libmnist.so: mnist.pt2
	$(COMPILE) --abi memref --func-name mnist
$(OUT)/libcnn.so: ../small_cnn/model.pt2
	$(COMPILE) --abi memref --func-name cnn
$(OUT)/libclassify.so: ../small_cnn/model.pt2
	$(COMPILE) --func-name classify

$(OUT)/%: %.c $(OUT)/lib%.so common.h
	$(CC) $(CFLAGS) -I$(OUT) $< -o $@ -L$(OUT) -l$* -Wl,-rpath,'$$ORIGIN'

.PHONY: all
