FREESTANDING := -O2 -Wall -Wextra -Werror -ffreestanding -fno-pic -fno-stack-protector
LINK_ARM32 = clang --target=armv7a-linux-gnueabi $(FREESTANDING) -c -o $@.o $< && \
	$$($(1) -print-prog-name=ld) -m armelf_linux_eabi -o $@ $@.o && rm $@.o

$(OUT)/known32: known32/main.c known32/flags.mk
	@mkdir -p $(@D)
ifeq ($(shell uname -m),aarch64)
	$(call LINK_ARM32,$(CC))
else
	$(CC) -m32 $(FREESTANDING) -nostdlib -static -o $@ $<
endif

arm64: $(BUILD)/arm64/workloads/known32
$(BUILD)/arm64/workloads/known32: known32/main.c known32/flags.mk
	@mkdir -p $(@D)
	$(call LINK_ARM32,$(ARM64_CC))
