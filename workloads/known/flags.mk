# Static, to run in guests and bare containers.
$(OUT)/known: LDFLAGS += -static
