# Links each workloads/<name>/*.c folder into build/workloads/<name>.
# A folder adds flags or libraries in its own flags.mk:  $(OUT)/<name>: LDLIBS += -lm

BUILD ?= ../build
OUT := $(BUILD)/workloads
ARM64_CC ?= aarch64-linux-gnu-gcc
# Where the arm64 liburing is, if the cross compiler does not find it by itself.
ARM64_FLAGS ?=

CFLAGS ?= -O2 -g
PROJECT_FLAGS := -std=gnu17 -D_GNU_SOURCE -Wall -Wextra -Werror -Wno-psabi -fno-omit-frame-pointer -pthread -I.
LDLIBS := -luring

NAMES := $(filter-out common,$(patsubst %/,%,$(sort $(dir $(wildcard */*.c)))))
SHARED := $(wildcard common/*.h) Makefile

.PHONY: all arm64 $(NAMES)
all: $(NAMES)
arm64: $(BUILD)/arm64/workloads/known $(BUILD)/arm64/workloads/calls
$(NAMES): %: $(OUT)/%

-include $(wildcard */flags.mk)

.SECONDEXPANSION:
$(OUT)/%: $$(wildcard $$*/*.c $$*/*.h $$*/flags.mk) $(SHARED)
	@mkdir -p $(@D)
	$(CC) $(PROJECT_FLAGS) $(CFLAGS) $(LDFLAGS) -o $@ $(filter %.c,$^) $(LDLIBS)

$(BUILD)/arm64/workloads/%: $$(wildcard $$*/*.c $$*/*.h) $(SHARED)
	@mkdir -p $(@D)
	$(ARM64_CC) $(PROJECT_FLAGS) $(CFLAGS) $(ARM64_FLAGS) -static -o $@ $(filter %.c,$^) $(LDLIBS)
