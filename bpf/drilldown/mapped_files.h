// Turns a user address into a file and an offset, which still mean something after the process
// has exited.
#pragma once

#include "lib/areas.h"
#include "state.h"

#define IN_FILE (1ULL << 63)
#define MAX_PATH_DEPTH 48

struct {
    __uint(type, BPF_MAP_TYPE_HASH);
    __uint(max_entries, 1);
    __type(key, struct file_identity);
    __type(value, struct mapped_file);
} mapped_files SEC(".maps");

const volatile struct mapped_file blank_file;

static __always_inline bool takes_stacks(void)
{
    return drill.mode > DRILL_TRACE;
}

struct path_walk {
    struct mapped_file *file;
    __u64 dentry;
    __u64 mount;
};

static long write_next_name(__u32 step, struct path_walk *walk)
{
    struct mapped_file *file = walk->file;
    __u64 length = file->length, parent = PEEK(struct dentry, walk->dentry, d_parent);

    if (walk->dentry == PEEK(struct mount, walk->mount, mnt.mnt_root)) {
        __u64 mount = walk->mount;

        walk->dentry = PEEK(struct mount, mount, mnt_mountpoint);
        walk->mount = PEEK(struct mount, mount, mnt_parent);
        return walk->mount == mount;
    }
    if (length >= PATH_BYTES)
        return 1;
    long written = bpf_probe_read_kernel_str(
        file->names + length, NAME_BYTES, (void *)PEEK(struct dentry, walk->dentry, d_name.name));

    if (written <= 0)
        return 1;
    file->length = length + written;
    if (parent == walk->dentry)
        return 1;
    walk->dentry = parent;
    return 0;
}

// Zero if the table is full.
static __always_inline __u64 number_of_file(__u64 area, __u64 file, __u32 pid)
{
    __u64 inode = PEEK(struct file, file, f_inode);
    struct file_identity identity = {
        PEEK(struct inode, inode, i_sb),
        PEEK(struct inode, inode, i_ino),
        PEEK(struct inode, inode, i_size),
    };
    struct mapped_file *known = bpf_map_lookup_elem(&mapped_files, &identity);

    if (known && known->number)
        return known->number;
    if (!known) {
        bpf_map_update_elem(&mapped_files, &identity, (const void *)&blank_file, BPF_NOEXIST);
        if (!(known = bpf_map_lookup_elem(&mapped_files, &identity)))
            return 0;
    }
    // Of two CPUs that meet a file at once, one describes it.
    __u32 number = __sync_fetch_and_add(&drilled.files, 1) + 1;
    __u32 taken = __sync_val_compare_and_swap(&known->number, 0, number);

    if (taken)
        return taken;
    __u64 mount = CONTAINER(struct mount, PEEK(struct file, file, f_path.mnt), mnt);
    struct path_walk walk = {known, PEEK(struct file, file, f_path.dentry), mount};

    bpf_loop(MAX_PATH_DEPTH, write_next_name, &walk, 0);
    known->pid = pid;
    known->start = PEEK(struct vm_area_struct, area, vm_start);
    __sync_lock_test_and_set(&known->end, PEEK(struct vm_area_struct, area, vm_end));
    return number;
}

// The address as a place in a file, or as it is if it lies in none. Zero if no code is there.
__noinline __u64 place_in_file(__u64 mm, __u64 address, __u32 pid)
{
    if (!takes_stacks())
        return 0;
    __u64 area = area_at(mm, address);

    if (!area || !(PEEK(struct vm_area_struct, area, vm_flags) & VM_EXEC))
        return 0;
    __u64 file = PEEK(struct vm_area_struct, area, vm_file);
    __u64 number = file ? number_of_file(area, file, pid) : 0;
    __u64 offset = address - PEEK(struct vm_area_struct, area, vm_start) +
                   (PEEK(struct vm_area_struct, area, vm_pgoff) << options.page_shift);

    if (!number || offset >> FILE_SHIFT)
        return address & ~IN_FILE;
    return IN_FILE | number << FILE_SHIFT | offset;
}
