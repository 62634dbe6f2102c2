// Turns a user address into a file and an offset, which still mean something after the process
// has exited.
#pragma once

#include "areas.h"
#include "file_paths.h"
#include "records.h"

#include "abi/code.h"

#define IN_FILE (1ULL << 63)
#define MOST_FILES (1 << (63 - FILE_SHIFT))

struct code_state code_state;

struct {
    __uint(type, BPF_MAP_TYPE_RINGBUF);
    __uint(max_entries, 1 << 20);
} code_records SEC(".maps");

// The files that the collector has been told of.
struct {
    __uint(type, BPF_MAP_TYPE_HASH);
    __uint(max_entries, 1 << 11);
    __type(key, struct file_identity);
    __type(value, __u32);
} file_numbers SEC(".maps");

static __always_inline void describe_area(struct code_mapping *mapping, __u64 area, __u32 file,
                                          __u32 pid)
{
    mapping->start = PEEK(struct vm_area_struct, area, vm_start);
    mapping->end = PEEK(struct vm_area_struct, area, vm_end);
    mapping->offset = PEEK(struct vm_area_struct, area, vm_pgoff) << options.page_shift;
    mapping->file = file;
    mapping->pid = pid;
}

static __always_inline void identify_file(struct file_identity *identity, __u64 area)
{
    __u64 inode = PEEK(struct file, PEEK(struct vm_area_struct, area, vm_file), f_inode);

    identity->filesystem = PEEK(struct inode, inode, i_sb);
    identity->inode = PEEK(struct inode, inode, i_ino);
    identity->size = PEEK(struct inode, inode, i_size);
    identity->generation = PEEK(struct inode, inode, i_generation);
}

// Zero if the file has no number yet.
__noinline __u32 known_file(__u64 area)
{
    struct file_identity identity;

    identify_file(&identity, area);
    __u32 *number = bpf_map_lookup_elem(&file_numbers, &identity);

    return number ? *number : 0;
}

// Apart from announce_file, whose chain of calls has little stack to spare.
__noinline __u32 remember_file(__u64 area, __u32 number)
{
    struct file_identity identity;

    identify_file(&identity, area);
    if (number && bpf_map_update_elem(&file_numbers, &identity, &number, BPF_ANY))
        code_state.has_no_room = true;
    return number;
}

// Zero if there is no room. Two CPUs that meet a file at once may each give it a number.
__noinline __u32 announce_file(__u64 area, __u32 pid)
{
    struct file_record *record =
        code_state.has_no_room ? NULL : bpf_ringbuf_reserve(&code_records, sizeof(*record), 0);

    if (!record)
        return 0;
    // Numbers wrap around, long after the collector has forgotten their files.
    __u32 serial = __sync_fetch_and_add(&code_state.files, 1);
    __u32 number = serial % (MOST_FILES / 2) + VDSO_FILE + 1;

    record->kind = CODE_FILE;
    record->path.length = 0;
    identify_file(&record->identity, area);
    describe_area(&record->mapping, area, number, pid);
    record->filesystem_magic = PEEK(struct super_block, record->identity.filesystem, s_magic);
    write_path(&record->path, PEEK(struct vm_area_struct, area, vm_file));
    bpf_ringbuf_submit(record, BPF_RB_NO_WAKEUP);
    // A container's file can be opened only while its process lives.
    wake_collector();
    return number;
}

static __always_inline bool holds_code(__u64 area)
{
    return area && PEEK(struct vm_area_struct, area, vm_flags) & VM_EXEC;
}

// Zero for code that no file backs. A 32-bit process has another vDSO than the collector's.
static __always_inline __u32 file_of_area(__u64 mm, __u64 area, __u32 pid)
{
    if (PEEK(struct vm_area_struct, area, vm_file))
        return known_file(area) ?: remember_file(area, announce_file(area, pid));
    __u64 start = PEEK(struct vm_area_struct, area, vm_start);

    return start >> 32 && start == PEEK(struct mm_struct, mm, context.vdso) ? VDSO_FILE : 0;
}

// The address as a place in a file, or as it is if it lies in none. Zero if no code is there.
__noinline __u64 place_in_file(__u64 mm, __u64 address, __u32 pid)
{
    __u64 area = area_at(mm, address);

    if (!holds_code(area))
        return 0;
    __u64 number = file_of_area(mm, area, pid);
    __u64 offset = address - PEEK(struct vm_area_struct, area, vm_start) +
                   (PEEK(struct vm_area_struct, area, vm_pgoff) << options.page_shift);

    if (!number || offset >> FILE_SHIFT)
        return address & ~IN_FILE;
    return IN_FILE | number << FILE_SHIFT | offset;
}
