// A file's path, as the process that opened it sees it.
#pragma once

#include "base.h"

#define DEEPEST_PATH 48

struct name_walk {
    struct file_path *path;
    __u64 dentry;
    __u64 mount;
};

static long append_name(__u32 step, struct name_walk *walk)
{
    struct file_path *path = walk->path;
    __u64 length = path->length, parent = PEEK(struct dentry, walk->dentry, d_parent);

    if (walk->dentry == PEEK(struct mount, walk->mount, mnt.mnt_root)) {
        __u64 mount = walk->mount;

        walk->dentry = PEEK(struct mount, mount, mnt_mountpoint);
        walk->mount = PEEK(struct mount, mount, mnt_parent);
        return walk->mount == mount;
    }
    if (length >= LONGEST_PATH)
        return 1;
    long written = bpf_probe_read_kernel_str(
        path->names + length, NAME_BYTES, (void *)PEEK(struct dentry, walk->dentry, d_name.name));

    if (written <= 0)
        return 1;
    path->length = length + written;
    if (parent == walk->dentry)
        return 1;
    walk->dentry = parent;
    return 0;
}

static __always_inline void write_path(struct file_path *path, __u64 file)
{
    __u64 mount = CONTAINER(struct mount, PEEK(struct file, file, f_path.mnt), mnt);
    struct name_walk walk = {path, PEEK(struct file, file, f_path.dentry), mount};

    bpf_loop(DEEPEST_PATH, append_name, &walk, 0);
}
