/* Minimum, mean and maximum per station over lines such as "Kalomi;-12.3". */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/*
 * The file is scanned in independent blocks, so they may arrive in any order. A block owns the
 * lines whose preceding newline it holds, and is read with an overhang to see the last one end.
 */
enum {
    BLOCK_BYTES = 512 << 10,
    OVERHANG_BYTES = 4096,
    READ_BYTES = BLOCK_BYTES + OVERHANG_BYTES
};
enum {
    SLOT_BITS = 12,
    SLOTS = 1 << SLOT_BITS
};

struct station {
    int64_t sum, count; /* temperatures are in tenths of a degree */
    int32_t min, max;
    uint64_t name[2]; /* up to 15 bytes, padded with zeros */
};

struct stations {
    size_t used;
    struct station slots[SLOTS];
};

/* One thread's work: a run of blocks. */
struct share {
    int fd;
    const char *mapping;
    size_t file_bytes, first_block, end_block;
    struct stations *stations;
};

/* stations.c */
void stations_scan(struct stations *stations, const char *block, size_t length, bool starts_file);
void stations_merge(struct stations *total, const struct stations *part);
void stations_print(struct stations *stations);

/* readers.c */
void *read_mapping(void *share);
void *read_with_ring(void *share);

/* generate.c */
void generate(const char *path, long rows);
