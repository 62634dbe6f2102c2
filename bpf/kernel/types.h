// The kernel's types, reduced to the fields in use. CO-RE finds their real offsets at load time.
// The layouts are the newest; compat.h has the older ones.
#pragma once

typedef unsigned char __u8;
typedef unsigned short __u16;
typedef unsigned int __u32;
typedef unsigned long long __u64;
typedef short __s16;
typedef int __s32;
typedef long long __s64;
typedef __u16 __be16;
typedef __u32 __be32;
typedef __u32 __wsum;
typedef _Bool bool;
enum {
    false,
    true
};

enum {
    BPF_MAP_TYPE_HASH = 1,
    BPF_MAP_TYPE_ARRAY = 2,
    BPF_MAP_TYPE_PERCPU_ARRAY = 6,
    BPF_MAP_TYPE_RINGBUF = 27,
    BPF_MAP_TYPE_TASK_STORAGE = 29,
    BPF_ANY = 0,
    BPF_NOEXIST = 1,
    BPF_F_NO_PREALLOC = 1,
    BPF_F_MMAPABLE = 1 << 10,
    BPF_LOCAL_STORAGE_GET_F_CREATE = 1,
    BPF_RB_NO_WAKEUP = 1,
    BPF_RB_FORCE_WAKEUP = 2,
    BPF_RB_AVAIL_DATA = 0,
    BPF_RB_RING_SIZE = 1,
    BPF_F_USER_STACK = 1 << 8,
};

// Macros in the kernel, and so absent from BTF.
#define PF_EXITING 0x4
#define PF_IO_WORKER 0x10
#define PF_KTHREAD 0x200000
#define TASK_UNINTERRUPTIBLE 0x2
#define TASK_STOPPED_OR_TRACED 0xc
#define TASK_DEAD 0x80
#define TASK_NEW 0x800
#define TASK_RTLOCK_WAIT 0x1000
#define SOFTIRQ_OFFSET 0x100
#define MAX_ERRNO 4095
#define EPERM 1
#define E2BIG 7
#define EAGAIN 11
#define EFAULT 14
#define EEXIST 17
#define EINVAL 22
#define EFBIG 27
#define ENOSPC 28
#define EOPNOTSUPP 95
#define ENOBUFS 105
#define EINPROGRESS 115
#define EDQUOT 122
#define ECANCELED 125
#define SIGNAL_GROUP_EXIT 0x4
#define MSG_PEEK 2
#define MSG_WAITALL 0x100
#define MSG_ERRQUEUE 0x2000
#define IOCB_OPCODE_OFFSET 16
#define IOCB_FD_OFFSET 20
#define IOCB_CMD_PREAD 0
#define IOCB_CMD_FSYNC 2
#define IOCB_CMD_FDSYNC 3
#define IOCB_CMD_POLL 5
#define IOCB_CMD_PREADV 7
#define S_IFMT 0170000
#define S_IFSOCK 0140000
#define S_IFBLK 0060000
#define S_IFCHR 0020000
#define S_IFIFO 0010000
#define ANON_INODE_FS_MAGIC 0x09041934
#define EPOLL_READINESS 0x3c7 // IN, PRI, OUT, and their NORM and BAND forms
#define EPOLLOUT 4
#define EPOLLONESHOT (1U << 30)
#define EPOLLET (1U << 31)
#define EPOLL_CTL_MOD 3
#define SOCK_STREAM 1
#define SOCK_DGRAM 2
#define SOCK_SNDBUF_LOCK 1
#define SOCK_RCVBUF_LOCK 2
#define TCP_CHRONO_BUSY 1
#define TCP_CHRONO_RWND_LIMITED 2
#define TCP_CHRONO_SNDBUF_LIMITED 3
#define WQ_FLAG_EXCLUSIVE 1
#define MM_ANONPAGES 1
#define MM_SWAPENTS 2
#define IPPROTO_TCP 6
#define IPPROTO_UDP 17
#define IPPROTO_MPTCP 262
#define IOCB_HIPRI 1
#define IOCB_DSYNC 2
#define IOCB_APPEND 0x10
#define IOCB_DIRECT (1 << 17)
#define IOCB_WAITQ (1 << 19)
#define FMODE_NOWAIT (1 << 27)
#define FMODE_BUF_WASYNC (1U << 31)
#define FOP_BUFFER_WASYNC 2
#define IOBL_BUF_RING 1
#define PERCPU_REF_DEAD 2
#define REQ_OP_MASK 0xff
#define REQ_OP_DRV_IN 34
#define REQ_OP_DRV_OUT 35
#define IORING_SETUP_IOPOLL 1
#define IORING_SETUP_SQPOLL 2
#define IORING_SETUP_SQE128 (1 << 10)
#define IORING_SETUP_CQE32 (1 << 11)
#define IORING_SETUP_DEFER_TASKRUN (1 << 13)
#define IORING_SETUP_HYBRID_IOPOLL (1 << 17)
#define IORING_SETUP_CQE_MIXED (1 << 18)
#define IORING_SETUP_SQE_MIXED (1 << 19)
#define IORING_SETUP_SQ_REWIND (1 << 20)
#define IORING_SQ_CQ_OVERFLOW 2
#define IORING_ENTER_GETEVENTS 1
#define IORING_ENTER_REGISTERED_RING 16
#define IORING_CQE_F_BUFFER 1
#define IORING_CQE_F_MORE 2
#define IORING_CQE_F_NOTIF 8
#define IORING_CQE_F_32 (1 << 15)
#define IORING_OP_RECV_ZC 58
#define IORING_TIMEOUT_MULTISHOT (1 << 6)
#define IORING_UNREGISTER_BUFFERS 1
#define IORING_REGISTER_BUFFERS_UPDATE 16
#define IORING_REGISTER_RING_FDS 20
#define IORING_REGISTER_NAPI 27
#define IORING_REGISTER_RESIZE_RINGS 33
#define IORING_REGISTER_USE_REGISTERED_RING (1U << 31)
#define TCP_ESTABLISHED 1
#define TCP_FIN_WAIT1 4
#define TCP_CLOSE 7
#define TCP_LAST_ACK 9
#define TCP_LISTEN 10
#define TCP_DATA_OFFSET_BYTE 12
#define TCPHDR_FIN 1
#define SOCK_DONE 1
#define REGISTERED_RINGS 16
// These mirror the SQE's flags, which fixes their values.
#define REQ_F_FIXED_FILE 1
#define REQ_F_IO_DRAIN 2
#define REQ_F_FORCE_ASYNC 16
#define REQ_F_BUFFER_SELECT 32
#define REQ_F_CQE_SKIP 64
#define SQE_FLAGS 127

enum {
    HCTX_TYPE_POLL = 2
};

enum vtime_state {
    VTIME_SYS = 2,
    VTIME_USER
};

enum special_kfunc_type {
    KF_bpf_rdonly_cast
};

// The ABI fixes these layouts.
struct user_rsrc_update {
    __u32 offset, unused[5], count;
};

struct user_io_event {
    __u64 data, iocb;
    __s64 result, result2;
};

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

// Tasks and the scheduler

typedef struct {
    int counter;
} atomic_t;
typedef struct {
    atomic_t refs;
} refcount_t;
typedef struct {
    __s64 counter;
} atomic64_t;
typedef struct {
    atomic64_t refcnt;
} file_ref_t;
struct hlist_node {
    struct hlist_node *next;
};
struct hlist_head {
    struct hlist_node *first;
};
struct llist_node {
    struct llist_node *next;
};
struct xarray {
    void *xa_head;
};
struct xa_node {
    unsigned char shift;
    void *slots[64];
};
struct list_head {
    struct list_head *next;
};

#if defined(__TARGET_ARCH_x86)
#define TS_COMPAT 2
#define GENERAL_REGISTERS 15 // with which struct pt_regs begins
#define X86_EFLAGS_RF 0x10000
#define X32_SYSCALL_BIT 0x40000000
#define SYSCALL_WORK_TRACEPOINT 2
struct thread_info {
    unsigned long syscall_work;
    __u32 status;
    __u32 cpu;
};
struct pt_regs {
    unsigned long bx, cx, dx, si, di, r10, r11, bp, orig_ax, ip, sp, flags;
    __u16 cs;
};
#elif defined(__TARGET_ARCH_arm64)
#define GENERAL_REGISTERS 31
#define TIF_32BIT (1 << 22)
#define TIF_TRACE_AUDIT_OR_SECCOMP (1 << 8 | 1 << 9 | 1 << 11)
struct thread_info {
    unsigned long flags;
    struct {
        __u32 count;
    } preempt;
    __u32 cpu;
};
struct pt_regs {
    __u64 regs[31];
    __u64 sp, pc;
    __u64 orig_x0;
    __s32 syscallno;
};
#else
#error "uringtop supports x86-64 and arm64"
#endif

struct cgroup_subsys_state {
    struct cgroup *cgroup;
    __u64 serial_nr;
};

struct cfs_bandwidth {
    __s64 period;
    __u64 quota;
    int nr_periods;
    int nr_throttled;
    __u64 throttled_time;
};

struct task_group {
    struct cgroup_subsys_state css;
    struct task_group *parent;
    struct cfs_bandwidth cfs_bandwidth;
};

struct rq {
    __u64 clock;
    __u64 clock_task;
    __u64 prev_irq_time;
    struct task_struct *curr;
};
struct cfs_rq {
    struct rq *rq;
    int throttle_count;
};
struct sched_entity {
    __u64 exec_start;
    __u64 sum_exec_runtime;
    __u64 nr_migrations;
    struct cfs_rq *cfs_rq;
};
struct sched_info {
    __u64 run_delay;
    __u64 last_arrival;
    __u64 last_queued;
};
struct vtime {
    enum vtime_state state;
};
struct upid {
    int nr;
    struct pid_namespace *ns;
};
struct pid {
    unsigned int level;
    struct upid numbers[1];
};
struct action_cache {
    unsigned long allow_native[8];
};
struct seccomp_filter {
    struct action_cache cache;
};
struct seccomp {
    int mode;
    struct seccomp_filter *filter;
};
struct signal_struct {
    atomic_t live;
    unsigned int flags;
};

struct task_io_accounting {
    __u64 syscr;
    __u64 syscw;
    __u64 read_bytes;
    __u64 write_bytes;
};
struct task_struct {
    struct thread_info thread_info;
    unsigned int __state;
    void *stack;
    unsigned int flags;
    unsigned int on_cpu;
    int nr_cpus_allowed;
    struct sched_entity se;
    struct task_group *sched_task_group;
    struct sched_info sched_info;
    unsigned int in_execve : 1;
    unsigned int in_iowait : 1;
    int pid;
    int tgid;
    struct task_struct *real_parent;
    struct task_struct *group_leader;
    struct pid *thread_pid;
    void *worker_private;
    __u64 utime;
    __u64 stime;
    struct vtime vtime;
    unsigned long nvcsw;
    unsigned long nivcsw;
    __u64 start_boottime;
    __u64 self_exec_id;
    unsigned long min_flt;
    unsigned long maj_flt;
    char comm[16];
    struct mm_struct *mm;
    struct files_struct *files;
    struct io_uring_task *io_uring;
    struct signal_struct *signal;
    struct sighand_struct *sighand;
    struct task_io_accounting ioac;
    struct css_set *cgroups;
    struct bpf_local_storage *bpf_storage;
    int softirq_disable_cnt;
    bool throttled;
    struct seccomp seccomp;
    struct callback_head *task_works;
};

// Control groups

struct kernfs_node {
    struct kernfs_node *__parent;
    const char *name;
    void *priv;
    __u64 id;
};
struct cgroup_root {
    int hierarchy_id;
};
struct cgroup {
    int level;
    struct kernfs_node *kn;
    struct cgroup_root *root;
};
struct css_set {
    struct cgroup *dfl_cgrp;
    struct list_head cgrp_links;
};
struct cgrp_cset_link {
    struct cgroup *cgrp;
    struct list_head cgrp_link;
};

// Files and block I/O

struct file_system_type {
    const char *name;
};
struct super_block {
    struct file_system_type *s_type;
    unsigned long s_magic;
    struct block_device *s_bdev;
};
struct inode {
    unsigned short i_mode;
    struct super_block *i_sb;
    unsigned long i_ino;
    long long i_size;
    __u32 i_generation;
    void *i_private;
};
struct qstr {
    __u64 hash_len;
    const unsigned char *name;
};
struct dentry {
    struct dentry *d_parent;
    struct qstr d_name;
};
struct vfsmount {
    struct dentry *mnt_root;
};
struct mount {
    struct mount *mnt_parent;
    struct dentry *mnt_mountpoint;
    struct vfsmount mnt;
};
struct path {
    struct vfsmount *mnt;
    struct dentry *dentry;
};
struct file_operations {
    unsigned int fop_flags;
};
struct file {
    unsigned int f_mode;
    const struct file_operations *f_op;
    struct path f_path;
    struct inode *f_inode;
    void *private_data;
    file_ref_t f_ref;
};
struct fdtable {
    unsigned int max_fds;
    struct file **fd;
};
struct files_struct {
    struct fdtable *fdt;
};
struct wait_queue_head {
    struct list_head head;
};
struct wait_queue_entry {
    unsigned int flags;
    void *private;
    struct list_head entry;
};
struct eventpoll {
    struct wait_queue_head wq;
    struct list_head rdllist;
};
struct epoll_event {
    __u32 events;
};
struct epitem {
    struct list_head rdllink;
    struct {
        struct file *file;
    } ffd;
    struct epoll_event event;
};
struct kiocb {
    struct file *ki_filp;
    long long ki_pos;
    int ki_flags;
};
struct folio {
    unsigned long index;
};
struct bio_vec {
    struct page *bv_page;
};
struct bio {
    struct bio *bi_next;
    void *bi_private;
    struct bio_vec *bi_io_vec;
};
struct kobject {
    const char *name;
};
struct blk_mq_tags {
    unsigned int nr_tags;
    struct request **static_rqs;
};
struct blk_mq_hw_ctx {
    unsigned short type;
    struct blk_mq_tags *tags, *sched_tags;
    struct kobject kobj;
};
struct request {
    struct blk_mq_hw_ctx *mq_hctx;
    unsigned int cmd_flags;
    struct bio *bio;
    __u64 start_time_ns;
    atomic_t ref;
    void *end_io_data;
};
struct blkdev_dio {
    struct kiocb *iocb;
    struct bio bio;
};
struct iomap_dio {
    struct kiocb *iocb;
};
struct iomap_dio_simple {
    struct kiocb *iocb;
    struct bio bio;
};

// Sockets

struct socket_wq {
    struct wait_queue_head wait;
};
struct socket {
    struct file *file;
    struct sock *sk;
    struct socket_wq wq;
};
struct sock_common {
    unsigned char skc_state;
    unsigned int skc_hash;
    unsigned long skc_flags;
};
typedef struct {
    int owned;
} socket_lock_t;
struct sk_buff_head {
    __u32 qlen;
};
struct udp_sock {
    struct sk_buff_head reader_queue;
};
struct numa_drop_counters {
    atomic_t drops0, drops1;
};
struct request_sock {
    struct sock *sk;
};
struct request_sock_queue {
    struct request_sock *rskq_accept_head;
};
struct sock {
    struct sock_common __sk_common;
    __u16 sk_type, sk_protocol;
    struct socket *sk_socket;
    struct sk_buff_head sk_receive_queue;
    struct {
        atomic_t rmem_alloc;
    } sk_backlog;
    int sk_sndbuf, sk_rcvbuf, sk_wmem_queued, sk_forward_alloc;
    __u32 sk_ack_backlog;
    __u8 sk_userlocks : 4;
    atomic_t sk_drops;
    refcount_t sk_wmem_alloc;
    struct numa_drop_counters *sk_drop_counters;
    socket_lock_t sk_lock;
    __u32 sk_max_ack_backlog;
};
struct inet_sock {
    __be16 inet_sport;
};
struct inet_connection_sock {
    struct inet_bind_bucket *icsk_bind_hash;
    struct request_sock_queue icsk_accept_queue;
    const struct tcp_ulp_ops *icsk_ulp_ops;
    void *icsk_ulp_data;
    struct {
        __u32 lrcvtime;
    } icsk_ack;
};
struct mptcp_subflow_context {
    struct sock *conn;
};
struct mptcp_sock {
    __u64 bytes_received, bytes_consumed;
};
struct tcp_sock {
    __u32 lsndtime;
    __u32 chrono_start;
    __u32 chrono_stat[3];
    __u8 chrono_type : 2;
    __u32 rcv_nxt, copied_seq, snd_una, snd_sml, snd_wl1, snd_nxt, write_seq;
    __u32 snd_wnd, snd_cwnd, packets_out, mss_cache;
    __u32 segs_in, data_segs_in, data_segs_out, total_retrans;
    __u64 bytes_received, bytes_sent, bytes_retrans, bytes_acked;
    __u64 tcp_mstamp, tcp_clock_cache, tcp_wstamp_ns, delivered_mstamp;
    __u8 nonagle : 4;
    bool is_mptcp;
};
struct sk_buff {
    struct sock *sk;
    char cb[48];
    unsigned int len, end;
    __u16 transport_header;
    unsigned char *head, *data;
};
struct skb_shared_info {
    unsigned short gso_segs;
};
struct tcphdr {
    __be32 seq;
};
struct tcp_skb_cb {
    __u32 seq, end_seq, ack_seq;
    __u16 tcp_flags;
};

// Address spaces

struct maple_tree {
    void *ma_root;
};
struct maple_range_64 {
    unsigned long pivot[15];
    void *slot[16];
};
struct maple_arange_64 {
    unsigned long pivot[9];
    void *slot[10];
};
struct percpu_counter {
    __s64 count;
};
struct mm_struct {
    struct percpu_counter rss_stat[4];
    struct maple_tree mm_mt;
    unsigned long exec_vm, start_code, end_code, start_stack;
    struct {
        void *vdso;
    } context;
};
struct vm_area_struct {
    unsigned long vm_start;
    unsigned long vm_end;
    unsigned long vm_flags;
    unsigned long vm_pgoff;
    struct file *vm_file;
    struct mm_struct *vm_mm;
};

// io_uring

struct io_uring {
    __u32 head;
    __u32 tail;
};
struct io_uring_cqe {
    __u64 user_data;
    __s32 res;
    __u32 flags;
};
struct io_rings {
    struct io_uring sq;
    struct io_uring cq;
    __u32 cq_ring_mask, cq_ring_entries;
    atomic_t sq_flags;
    struct io_uring_cqe cqes[];
};
struct io_cqe {
    __u64 user_data;
    __s32 res;
    __u32 flags;
    int fd;
};
struct io_wq_work_node {
    struct io_wq_work_node *next;
};
struct io_wq_work_list {
    struct io_wq_work_node *first;
};
struct io_wq_work {
    struct io_wq_work_node list;
};
struct io_worker {
    struct io_wq_work *cur_work;
};
struct io_submit_link {
    struct io_kiocb *head;
};
struct io_submit_state {
    struct io_wq_work_list compl_reqs;
    struct io_submit_link link;
};
struct io_sq_data {
    struct task_struct *thread;
};
struct percpu_ref {
    unsigned long percpu_count_ptr;
    struct percpu_ref_data *data;
};
struct io_rsrc_node {
    int refs;
    unsigned long file_ptr;
};
struct io_rsrc_data {
    unsigned int nr;
    struct io_rsrc_node **nodes;
};
struct io_file_table {
    struct io_rsrc_data data;
};
struct io_uring_task {
    struct task_struct *task;
    struct file *registered_rings[REGISTERED_RINGS];
};
struct io_poll {
    unsigned int events;
    struct wait_queue_entry wait;
};
struct io_async_msghdr {
    int namelen;
    unsigned long controllen;
};
struct io_rw {
    __u64 addr;
    __u32 len;
};
struct io_sr_msg {
    __u16 buf_group;
    void *buf;
    int len;
    __u16 flags;
    unsigned int msg_flags;
    struct io_kiocb *notif;
};
struct io_async_rw {
    unsigned int buf_group;
};
struct io_uring_buf {
    __u32 len;
    __u16 resv; // in a ring's first entry, its tail
};
struct io_buffer_list {
    struct io_uring_buf_ring *buf_ring;
    __u16 bgid, head, mask, flags;
};
struct io_recvzc {
    struct file *file;
};
struct io_timeout_data {
    __u32 flags;
};

struct io_hash_bucket {
    struct hlist_head list;
};
struct io_hash_table {
    struct io_hash_bucket *hbs;
    unsigned int hash_bits;
};
struct mpscq {
    struct llist_node *tail;
    struct llist_node stub;
};

struct io_ring_ctx {
    unsigned int flags;
    unsigned int int_flags;
    struct io_rings *rings;
    struct percpu_ref refs;
    unsigned int cached_sq_head;
    unsigned int cached_cq_tail;
    unsigned int sq_entries;
    unsigned int cq_entries;
    __u32 *sq_array;
    struct io_uring_sqe *sq_sqes;
    struct io_file_table file_table;
    struct io_rsrc_data buf_table;
    struct xarray io_bl_xa;
    struct io_ev_fd *io_ev_fd;
    struct list_head napi_list;
    struct io_hash_table cancel_table;
    struct mpscq work_list;
    struct io_submit_state submit_state;
    struct io_sq_data *sq_data;
    struct wait_queue_head cq_wait;
};

struct io_kiocb {
    struct file *file;
    __u8 opcode;
    __u16 buf_index;
    __u64 flags;
    struct io_cqe cqe;
    struct io_ring_ctx *ctx;
    struct io_uring_task *tctx;
    struct io_wq_work_node comp_list;
    struct io_rsrc_node *file_node;
    struct hlist_node hash_node;
    void *async_data;
    struct async_poll *apoll; // begins with an io_poll
    struct io_wq_work work;
};

// Iterators

struct bpf_perf_event_data_kern {
    struct pt_regs *regs;
};
struct bpf_iter_meta {
    __u64 seq_num;
    struct seq_file *seq;
};
struct bpf_iter__task {
    struct bpf_iter_meta *meta;
    struct task_struct *task;
};
struct bpf_iter__task_file {
    struct task_struct *task;
    struct file *file;
};

#pragma clang attribute pop
