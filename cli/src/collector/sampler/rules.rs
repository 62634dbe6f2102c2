//! The kernel functions that mark each activity. A sample goes to the innermost one on its stack.
//!
//! Anchors are entry points, so what they call (allocation, locking, the TCP output path) belongs to
//! whoever asked for it. A row lists the names of every supported kernel, since any one of them may
//! be inlined or renamed. Names leave out leading underscores and suffixes such as `.isra.0`, a
//! syscall is `sys_NAME` on every architecture, and a `*` at either end matches anything.

use crate::collector::skeleton::types::reach;
use crate::snapshot::Activity::{self, *};
use Reach::*;

/// Which samples an anchor claims.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u32)]
pub enum Reach {
    /// Those in it and in what it calls, short of another anchor.
    Callees = reach::REACH_CALLEES.0,
    /// Only those in its own code. Every syscall is below the entry code, and unknown ones are `other`.
    OwnCode = reach::REACH_OWN_CODE.0,
    /// All those below it, even under another anchor.
    Everything = reach::REACH_EVERYTHING.0,
    /// As `Callees`, but not on an SQPOLL thread, which looks for task work on every idle pass.
    TaskWork = reach::REACH_TASK_WORK.0,
    /// As `Callees`, but the call's arguments decide, since the wait and IOPOLL's loop are inlined.
    RingCall = reach::REACH_RING_CALL.0,
    /// As `Callees`, and hides the code that was interrupted.
    Interrupt = reach::REACH_INTERRUPT.0,
    /// These three are as `Callees`, and all below them is time in a page fault.
    FaultEntry = reach::REACH_FAULT_ENTRY.0,
    FaultHandler = reach::REACH_FAULT_HANDLER.0,
    CopyOnWrite = reach::REACH_COPY_ON_WRITE.0,
    /// Those in its own code with no anchor above. This is code that had no name at the attach, and
    /// only a BPF program's first instructions cannot be unwound from.
    Stranded = reach::REACH_STRANDED.0,
    /// All those in and below it. Ours are known by address, since anyone may use their names.
    OurProgram = reach::REACH_OUR_PROGRAM.0,
    /// The way to a tracepoint's probes, which is shared out among those that it leads to.
    Dispatch = reach::REACH_DISPATCH.0,
    /// As `Callees` for a thread whose syscalls take this path untraced, and else as `Dispatch`.
    SlowPath = reach::REACH_SLOW_PATH.0,
    /// None. All in and below it is time spent waking a socket's reader.
    Waking = reach::REACH_WAKING.0,
    /// These two are as `Callees`, and mark what registering a file or a buffer would spare.
    Lookup = reach::REACH_LOOKUP.0,
    Pinning = reach::REACH_PINNING.0,
}

#[rustfmt::skip]
pub const RULES: &[(Activity, Reach, &str)] = &[
    // A virtual machine's guest.
    (User, Callees, "kvm_arch_vcpu_ioctl_run"),

    (Syscall, OwnCode, "entry_SYSCALL* entry_SYSENTER* do_syscall_64 do_fast_syscall_32 do_int80_* \
        x64_sys_call ia32_sys_call el0t_64_sync el0t_64_sync_handler el0_svc el0_svc_common do_el0_svc \
        invoke_syscall syscall_enter_from_user_mode* syscall_exit_to_user_mode* exit_to_user_mode* \
        arch_exit_to_user_mode* do_notify_resume task_work_run fput"),
    (Syscall, Lookup, "fdget fdget_pos fdget_raw fget fget_light sockfd_lookup_light io_uring_ctx_get_file"),
    (Syscall, Callees, "f_unlock_pos clear_bhb_loop fpregs_assert_state_consistent audit_syscall_* \
        mem_cgroup_handle_over_high blkcg_maybe_throttle_current sys_getpid sys_getppid sys_gettid \
        sys_clock_gettime sys_gettimeofday sys_getrusage get_random_u16"),
    (Syscall, Everything, "secure_computing seccomp_filter seccomp_permit_syscall"),

    (Epoll, Callees, "sys_epoll_* do_epoll_* do_compat_epoll_pwait ep_poll_callback ep_send_events \
        eventpoll_release_file sys_poll sys_ppoll do_sys_poll sys_select sys_pselect6 core_sys_select pollwake"),
    (Aio, Callees, "sys_io_submit sys_io_getevents sys_io_pgetevents sys_io_setup sys_io_destroy \
        io_submit_one do_io_getevents aio_complete aio_complete_rw"),

    (UringSubmit, Callees, "io_submit_sqes io_req_task_submit sys_io_uring_setup io_uring_setup \
        sys_io_uring_register io_uring_add_tctx_node* io_uring_mmap io_buffer_select io_import_reg_* \
        io_put_kbufs io_kbuf_*"),
    (UringSubmit, Lookup, "io_file_get_normal"),
    (UringSubmit, RingCall, "sys_io_uring_enter"),
    (UringPoll, Callees, "io_arm_poll_handler io_arm_apoll io_poll_wake io_poll_task_func io_apoll_task_func \
        io_poll_add io_poll_remove io_poll_cancel"),
    (UringComplete, Callees, "io_submit_flush_completions io_req_task_complete io_req_complete_post \
        io_req_rw_complete kiocb_done io_complete_rw io_complete_rw_iopoll io_req_task_work_add io_req_local_work_add \
        io_req_normal_work_add io_post_aux_cqe io_req_post_cqe* io_free_batch_list \
        io_cqring_overflow_flush io_cqring_do_overflow_flush io_notif_tw_complete io_tx_ubuf_complete \
        io_timeout_fn io_timeout_complete io_uring_cmd_done io_uring_cmd_work io_uring_cancel* io_uring_release"),
    (UringComplete, TaskWork, "tctx_task_work tctx_task_work_run io_handle_tw_list io_run_local_work* \
        io_run_task_work*"),
    (UringWait, Callees, "io_cqring_wait io_wake_function io_sqpoll_wait_sq"),
    (UringWorker, Callees, "io_wq_worker io_wqe_worker io_worker_handle_work io_wq_submit_work io_wq_enqueue \
        io_wqe_enqueue io_queue_iowq create_io_worker create_worker_cb"),
    (Spin, Callees, "io_sq_thread io_iopoll_check io_do_iopoll bio_poll napi_busy_loop* io_napi_busy_loop \
        io_napi_sqpoll_busy_poll"),

    (NetSend, Callees, "sys_sendto sys_sendmsg sys_sendmmsg sock_sendmsg sock_write_iter sock_sendpage \
        splice_to_socket inet_sendmsg inet6_sendmsg tcp_sendmsg udp_sendmsg udpv6_sendmsg \
        unix_stream_sendmsg unix_dgram_sendmsg"),
    (NetRecv, Callees, "sys_recvfrom sys_recvmsg sys_recvmmsg sock_recvmsg sock_read_iter sock_splice_read \
        inet_recvmsg inet6_recvmsg tcp_recvmsg udp_recvmsg udpv6_recvmsg unix_stream_recvmsg \
        unix_dgram_recvmsg io_zcrx_recv"),
    (NetConnect, Callees, "sys_accept sys_accept4 do_accept sys_connect sys_connect_file sys_socket \
        sys_socket_file sys_socketpair sys_bind sys_listen sys_shutdown sys_shutdown_sock sys_setsockopt \
        sys_getsockopt sys_getsockname sys_getpeername sys_bind_socket sys_listen_socket io_uring_cmd_sock \
        sock_close sock_release"),
    (NetSoftirq, Callees, "net_rx_action net_tx_action do_softirq netif_receive_skb* napi_gro_receive \
        napi_gro_frags gro_receive_skb tcp_write_timer tcp_delack_timer tcp_tasklet_func"),
    (NetSoftirq, Waking, "sock_def_readable"),
    // These claim next to nothing. They tell bpf/probes/outside.h that a packet has reached its socket.
    (NetSoftirq, OwnCode, "tcp_v4_do_rcv tcp_v6_do_rcv udp_queue_rcv_one_skb udpv6_queue_rcv_one_skb"),

    (File, Callees, "ksys_read ksys_write vfs_* sys_pread64 sys_pwrite64 do_readv do_writev do_preadv do_pwritev \
        *_read_iter *_write_iter filemap_read generic_perform_write iomap_dio_rw iomap_dio_complete \
        iomap_dio_bio_end_io page_cache_sync_ra page_cache_async_ra page_cache_ra_* pipe_read pipe_write \
        anon_pipe_read anon_pipe_write eventfd_read eventfd_write sys_open sys_openat sys_openat2 \
        do_filp_open do_file_open filename_* sys_close filp_close fput_close_sync sys_lseek ksys_lseek \
        sys_newstat sys_newlstat sys_newfstat sys_newfstatat sys_statx sys_getdents64 sys_fcntl sys_ioctl \
        sys_fsync sys_fdatasync do_fsync sync_file_range ksys_sync sys_fadvise64 ksys_fadvise64_64 \
        generic_fadvise do_truncate do_ftruncate sys_ftruncate do_unlinkat do_renameat2 do_mkdirat \
        do_faccessat do_readlinkat do_sendfile do_splice sys_copy_file_range sys_pipe2 sys_dup2 sys_dup3 dput"),
    // The twins of vfs_read, vfs_write and ioctl. Any driver or filesystem can be below them.
    (File, Callees, "io_read io_read_fixed io_read_mshot io_write io_write_fixed io_uring_cmd aio_read aio_write"),
    (File, Callees, "sys_splice sys_tee do_tee sys_vmsplice sys_fallocate sys_sync_file_range create_pipe_files \
        do_statx do_rmdir do_linkat do_symlinkat file_getxattr file_setxattr path_getxattr* path_setxattr*"),
    // What kernel threads do to write files back, and to finish their I/O.
    (File, Callees, "wb_workfn kjournald2 iomap_dio_complete_work iomap_dio_simple_complete_work \
        dio_aio_complete_work ext4_end_io_rsv_work xfs_end_io xlog_cil_push_work xlog_ioend_work btrfs_work_helper"),
    (Block, Callees, "blk_mq_run_work_fn blk_mq_requeue_work bio_dirty_fn loop_process_work kcryptd_crypt \
        dmcrypt_write md_thread"),
    (File, Pinning, "bio_iov_iter_get_pages bio_set_pages_dirty bio_check_pages_dirty bio_release_pages"),
    (Block, Callees, "submit_bio submit_bio_noacct* submit_bio_wait blk_mq_submit_bio blkdev_direct_IO* \
        blk_finish_plug blk_flush_plug blk_mq_flush_plug_list blk_mq_run_hw_queue blk_execute_rq* \
        blk_mq_complete_request* blk_mq_end_request* blk_update_request blk_done_softirq blk_complete_reqs \
        nvme_pci_complete_* nvme_uring_cmd_io virtblk_complete_batch"),

    (Copy, Callees, "copy_to_iter copy_from_iter* copy_page_to_iter copy_page_from_iter* \
        copy_folio_from_iter_atomic copy_to_user copy_from_user copy_user_enhanced_fast_string \
        copy_user_generic_* rep_movs_alternative arch_copy_to_user arch_copy_from_user"),
    (Memory, FaultEntry, "asm_exc_page_fault exc_page_fault do_user_addr_fault el0_da el0_ia el1_abort \
        do_mem_abort"),
    (Memory, FaultHandler, "handle_mm_fault"),
    (Memory, CopyOnWrite, "do_wp_page wp_page_copy do_huge_pmd_wp_page hugetlb_wp"),
    (Memory, Pinning, "pin_user_pages* get_user_pages* unpin_user_page* iov_iter_extract_pages \
        iov_iter_get_pages*"),
    (Memory, Callees, "sys_mmap ksys_mmap_pgoff vm_mmap_pgoff sys_munmap vm_munmap sys_mremap sys_brk \
        sys_mprotect do_mprotect_pkey sys_madvise do_madvise do_mlock kernel_clone copy_process exit_mmap \
        do_execveat_common try_to_free_pages try_to_free_mem_cgroup_pages task_numa_work"),

    (Scheduler, Callees, "schedule schedule_tail preempt_schedule* \
        finish_task_switch try_to_wake_up wake_up_new_task switch_fpu_return fpsimd_restore_current_state \
        rseq_handle_* sys_sched_* do_sched_yield sys_nanosleep sys_clock_nanosleep do_exit kernel_wait4 \
        sys_waitid do_wait \
        sys_kill sys_tgkill arch_do_signal_or_restart sys_rt_sig* signalfd_read*"),
    (Lock, Callees, "sys_futex* do_futex futex_wake futex_wait_setup futex_wait_multiple_setup \
        *_spin_lock_slowpath queued_read_lock_slowpath \
        queued_write_lock_slowpath mutex_lock_slowpath mutex_spin_on_owner osq_lock rwsem_down_* \
        rt_mutex_slowlock* do_semtimedop"),

    (Irq, Interrupt, "asm_sysvec_* asm_common_interrupt sysvec_* common_interrupt fred_extint fred_sysvec_* \
        el1h_64_irq el0t_64_irq el1_interrupt el0_interrupt irq_exit_rcu"),
    (Irq, Callees, "run_timer_softirq hrtimer_run_softirq rcu_core tasklet_action* run_rebalance_domains \
        sched_balance_softirq"),

    (Bpf, Everything, "bpf_prog_* trace_call_bpf perf_trace_* trace_event_raw_event_* perf_tp_event \
        perf_syscall_enter perf_syscall_exit ftrace_syscall_enter ftrace_syscall_exit perf_sw_event \
        kprobe_ftrace_handler kprobe_int3_handler"),
    // A trampoline can call the very function that it hooks.
    (Bpf, OwnCode, "bpf_trampoline_* ftrace_regs_call*"),
    (Bpf, Callees, "sys_bpf"),
    (Tracing, Dispatch, "bpf_trace_* traceiter_* probestub_* trace_syscall_enter trace_syscall_exit"),
    (Syscall, SlowPath, "syscall_trace_enter syscall_trace_exit syscall_exit_work"),
];
