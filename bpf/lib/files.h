// From a descriptor to its file, and from a file to its kind.
#pragma once

#include "base.h"

static __always_inline __u64 file_at(struct task_struct *task, __u32 fd)
{
    struct fdtable *table = READ_ONLY(task)->files->fdt;

    return fd < table->max_fds ? peek_pointer(ADDRESS(table->fd) + fd * sizeof(void *)) : 0;
}

static __always_inline __u64 registered_ring_at(struct task_struct *task, __u32 index)
{
    __u64 context = ADDRESS(READ_ONLY(task)->io_uring);

    if (!context || index >= REGISTERED_RINGS)
        return 0;
    return peek_pointer(context + bpf_core_field_offset(struct io_uring_task, registered_rings) +
                        index * sizeof(void *));
}

static __always_inline bool is_ring_closed(__u64 ring)
{
    return PEEK(struct io_ring_ctx, ring, refs.percpu_count_ptr) & PERCPU_REF_DEAD;
}

static __always_inline __u64 superblock_of(__u64 file)
{
    __u64 inode = PEEK(struct file, file, f_inode);

    return PEEK(struct inode, inode, i_sb);
}

static __always_inline enum file_kind kind_of_file_inline(__u64 file)
{
    if (!file)
        return FILE_NONE;
    __u64 inode = PEEK(struct file, file, f_inode);

    switch (PEEK(struct inode, inode, i_mode) & S_IFMT) {
    case S_IFSOCK:
        return FILE_SOCKET;
    case S_IFIFO:
        return FILE_PIPE;
    case S_IFBLK:
        return FILE_BLOCK;
    case S_IFCHR:
        return FILE_CHAR;
    }
    __u64 superblock = PEEK(struct inode, inode, i_sb);

    return PEEK(struct super_block, superblock, s_magic) == ANON_INODE_FS_MAGIC
               ? FILE_ANON
               : FILE_ON_FILESYSTEM;
}

// For all but the hottest callers: a global function is verified once for each program.
__noinline int kind_of_file(__u64 file)
{
    return kind_of_file_inline(file);
}

static __always_inline bool is_on_file(enum syscall_kind kind)
{
    return kind == SYSCALL_ON_FILE || kind == SYSCALL_READ;
}

// Only there does a short read mean that nothing is left. Datagrams come one to a read, and a read
// of a Unix socket, a pipe or kernel TLS can stop at a boundary.
__noinline int is_plain_tcp(__u64 file)
{
    __u64 socket = PEEK(struct file, file, private_data);
    __u64 sock = PEEK(struct socket, socket, sk);

    return kind_of_file(file) == FILE_SOCKET && PEEK(struct sock, sock, sk_type) == SOCK_STREAM &&
           PEEK(struct sock, sock, sk_protocol) == IPPROTO_TCP &&
           !PEEK(struct inet_connection_sock, sock, icsk_ulp_ops);
}

// An eventfd or timerfd passes 8 bytes, and a signalfd 128 for each signal. They only wake a loop,
// and this spares most other results the look at the file.
static __always_inline bool could_be_notification(long result)
{
    return result == 8 || !(result & ~(128 | 256));
}

// With one of these flags a receive takes none of the socket's data.
#define NOT_CONSUMING (MSG_PEEK | MSG_ERRQUEUE)

// The first eight characters of the filesystem's name.
static __always_inline __u64 filesystem_of(__u64 file)
{
    __u64 superblock = superblock_of(file);
    __u64 type = PEEK(struct super_block, superblock, s_type);
    __u64 name[2] = {};

    bpf_probe_read_kernel_str(name, sizeof(name),
                              (void *)PEEK(struct file_system_type, type, name));
    return name[0];
}

static __always_inline bool is_block_backed(__u64 file)
{
    __u64 superblock = superblock_of(file);

    return kind_of_file(file) == FILE_BLOCK || PEEK(struct super_block, superblock, s_bdev);
}
