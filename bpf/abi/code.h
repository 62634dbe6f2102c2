// What the probes tell the collector of user code: its files, their mappings, and copies of stacks.
#pragma once

enum code_limit {
    // A place in a file is 1 << 63 | the file's number << FILE_SHIFT | the offset in it.
    FILE_SHIFT = 40,
    VDSO_FILE = 1,
    STACK_CHUNK = 256,
    CODE_MARKS = 1 << 20,
    LABEL_WORDS = 11,
} EXPORT(code_limit);

// Every record begins with one of these.
enum code_record {
    CODE_FILE = 1,
    CODE_MAPPING,
    // The rest are stacks. Their label is
    CODE_SAMPLE,  // the process, the activity, and the samples that this one stands for
    CODE_CALLER,  // the sender's own word
    CODE_STACK,   // the id under which `stacks` counts it
    CODE_RUNNING, // a struct stack_key
} EXPORT(code_record);

struct code_state {
    __u32 files;       // how many have been numbered
    __u32 stride;      // one sample in this many is given a function; zero for none
    __u32 has_no_room; // for more files, until the collector forgets them all
};

struct file_identity {
    __u64 filesystem;
    __u64 inode;
    __u64 size;
    __u64 generation;
};

struct code_mapping {
    __u64 start;
    __u64 end;
    __u64 offset;
    __u32 file; // zero for code that no file backs
    __u32 pid;
};

struct file_record {
    __u64 kind;
    __u64 filesystem_magic;
    struct file_identity identity;
    struct code_mapping mapping;
    struct file_path path;
} EXPORT(file_record);

struct mapping_record {
    __u64 kind;
    __u64 space;
    struct code_mapping mapping;
} EXPORT(mapping_record);

// The copy follows.
struct stack_record {
    __u32 kind;
    __u32 bytes; // that were copied
    __u64 space;
    struct code_mapping innermost;
    __u64 ip, sp, fp, lr;
    __u64 base; // the address of the copy's first byte
    __u64 label[LABEL_WORDS];
} EXPORT(stack_record);
