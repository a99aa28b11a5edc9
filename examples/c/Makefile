# Each target exports a spec as C, builds it and runs it. Relative paths start at this folder.
GRAPHC ?= ../../.venv/bin/graphc
GRAPHC_PYTHON ?= $(GRAPHC:graphc=python3)
BUILD ?= ../../build/c
CFLAGS ?= -O2
SENTENCES ?= "A cat sleeps on the sofa." "The kitten is napping on the couch." \
	"Interest rates rose again." "Borrowing has become more expensive."

# Without errno and traps, a square root is one instruction.
C11 := -std=c11 -Wall -Wextra -Werror -fno-math-errno -fno-trapping-math
BOARD := cortex-m4/start.c cortex-m4/board.ld cortex-m4/board.h cortex-m4/noise.h
ARM := -Os -mcpu=cortex-m4 -mfloat-abi=hard -ffunction-sections -fdata-sections \
	-Icortex-m4 -T cortex-m4/board.ld -nostartfiles -Wl,--gc-sections
QEMU := qemu-system-arm -M mps2-an386 -display none \
	-chardev stdio,id=host -semihosting-config enable=on,chardev=host
WASM := clang --target=wasm32-wasi
WASM_LINKS := echo 'int main(void) {}' | $(WASM) -xc - -o -
EXPORTED := malloc free $(addprefix regression_,memory open run error)
FETCH := import huggingface_hub as hub, sys; print(hub.hf_hub_download(*sys.argv[1:]))

# Stops with the Debian packages, $(3), unless the command $(1) finds $(2).
check = @$(1) >/dev/null 2>&1 || { echo 'needs $(2): run `apt install $(3)`' >&2; exit 1; }
need = $(call check,command -v $(1),$(1),$(2))

.PHONY: kalman gestures wasm minilm arm-tools wasm-tools host-tools
.DELETE_ON_ERROR:

kalman gestures: %: $(BUILD)/%/firmware.elf
	$(QEMU) -kernel $(BUILD)/$@/firmware.elf </dev/null
	@arm-none-eabi-size $(BUILD)/$@/firmware.elf | awk 'NR == 2 { \
		print "flash:", $$1 + $$2, "bytes; RAM without the stack:", $$2 + $$3, "bytes" }'

wasm: $(BUILD)/wasm/regression.wasm
	node wasm/main.mjs $(BUILD)/wasm/regression.wasm

minilm: $(BUILD)/minilm/similar $(BUILD)/minilm/vocab.txt
	$(addprefix $(BUILD)/minilm/,similar minilm.weights vocab.txt) $(SENTENCES)

$(BUILD)/kalman/tracker.c $(BUILD)/gestures/learner.c: | arm-tools
$(BUILD)/wasm/regression.c: | wasm-tools
$(BUILD)/minilm/minilm.c: | host-tools
$(BUILD)/%.c: %.yaml
	$(GRAPHC) export $< --target c -o $(@D)

$(BUILD)/kalman/firmware.elf: kalman/main.c $(BUILD)/kalman/tracker.c $(BOARD)
$(BUILD)/gestures/firmware.elf: gestures/main.c $(BUILD)/gestures/learner.c $(BOARD)
$(BUILD)/kalman/firmware.elf $(BUILD)/gestures/firmware.elf:
	arm-none-eabi-gcc $(C11) $(ARM) -I$(@D) $(filter %.c,$^) -lm -o $@

$(BUILD)/wasm/regression.wasm: $(BUILD)/wasm/regression.c
	$(WASM) $(C11) -O2 -msimd128 -mexec-model=reactor -s $(EXPORTED:%=-Wl,--export=%) $< -o $@

$(BUILD)/minilm/similar: minilm/main.c minilm/wordpiece.c minilm/wordpiece.h $(BUILD)/minilm/minilm.c
	$(CC) $(C11) $(CFLAGS) -I$(@D) $(filter %.c,$^) -lm -o $@

$(BUILD)/minilm/vocab.txt: | $(BUILD)/minilm/minilm.c
	path=$$($(GRAPHC_PYTHON) -c '$(FETCH)' Xenova/all-MiniLM-L6-v2 vocab.txt) && cp "$$path" $@

# Asked for a library that it lacks, a compiler gives back the bare name.
arm-tools:
	$(call need,arm-none-eabi-gcc,gcc-arm-none-eabi libnewlib-arm-none-eabi)
	$(call check,test -f "$$(arm-none-eabi-gcc -print-file-name=libc.a)",newlib,libnewlib-arm-none-eabi)
	$(call need,qemu-system-arm,qemu-system-arm)

wasm-tools:
	$(call need,clang,clang)
	$(call check,$(WASM_LINKS),wasm-ld and wasi-libc,lld wasi-libc libclang-rt-dev-wasm32)
	$(call need,node,nodejs)

host-tools:
	$(call need,$(firstword $(CC)),gcc libc6-dev)
