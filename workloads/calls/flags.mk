# As distributions build their packages.
$(OUT)/calls $(BUILD)/arm64/workloads/calls: CFLAGS += -fomit-frame-pointer -fno-optimize-sibling-calls -fno-builtin -fno-ipa-icf
$(OUT)/calls: LDLIBS :=
