// Files that a probe names.
#pragma once

enum path_limit {
    LONGEST_PATH = 1024
} EXPORT(path_limit);

struct file_path {
    __u64 length;
    __u8 names[LONGEST_PATH + NAME_BYTES]; // from the leaf up, each ending in a zero
};

struct blamed_file {
    __u8 filesystem[16]; // empty for a device
    __u64 is_described;
    struct file_path path;
} EXPORT(blamed_file);

// What a punted read's or write's file and flags say of why it could not be done without blocking.
enum file_fact {
    FACT_LACKS_NOWAIT = 1,
    FACT_LACKS_ASYNC_WRITES = 2,
    FACT_IS_DIRECT = 4,
    FACT_SYNCS = 8,
    FACT_EXTENDS = 16,
} EXPORT(file_fact);
