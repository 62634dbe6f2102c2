// Reads the counters of the targets' accepted sockets with no hot probe: in a walk at the end of
// each interval, and as each one closes.
#pragma once

#include "lib/files.h"
#include "lib/socket_health.h"
#include "replies.h"

// One process's descriptors, and after each ring's descriptor the files registered with it.
struct descriptor_walk {
    __u64 files, ring;
    __u32 descriptor, descriptors;
    __u32 slot, slots;
    __u32 process, stride;
    bool may_be_old;
};

// Every socket that a target holds comes here, once in `socket_walk.stride` walks.
__noinline int visit_socket(__u64 socket, __u32 process, bool may_be_old)
{
    watch_socket(socket, process, may_be_old);
    if (!is_tcp(socket) || tcp_state(socket) == TCP_LISTEN)
        return 0;
    struct connection *connection = connection_of(socket);

    // One that is closing may be gone before it is added, and then nothing would remove it.
    if (!connection && has_backlog(socket) && (may_be_old || tcp_state(socket) != TCP_CLOSE)) {
        add_connection(socket, process, may_be_old);
        connection = connection_of(socket);
    }
    if (!connection)
        return 0;
    // After a fork two processes hold it. It passes on only when its owner has let it go.
    if (connection->process != process &&
        socket_walk.round - connection->held_round <= socket_walk.stride)
        return 0;
    connection->process = process;
    connection->held_round = socket_walk.round;
    // It may be both a descriptor and a fixed file.
    if (connection->counted_round != socket_walk.round + 1)
        hold_connection(socket, process, connection->port, may_be_old ? 1 : socket_walk.stride);
    connection->counted_round = socket_walk.round + 1;
    settle_traffic(connection, socket);
    return 0;
}

__noinline int is_ring(__u64 file)
{
    const char expected[16] = "[io_uring]";
    __u64 dentry = PEEK(struct file, file, f_path.dentry), name[2] = {};

    bpf_probe_read_kernel_str(name, sizeof(name), (void *)PEEK(struct dentry, dentry, d_name.name));
    return name[0] == ((const __u64 *)expected)[0] && name[1] == ((const __u64 *)expected)[1];
}

// Returns true at the end.
__noinline int visit_next_file(struct descriptor_walk *walk)
{
    // Rings have low descriptors. One that waited its turn would show only a part of its files.
    const __u32 always_visited = 256;

    if (!walk)
        return true;
    __u32 turn = socket_walk.round & (walk->stride - 1), index = turn;
    __u64 file;

    if (walk->slot < walk->slots) {
        file = fixed_file_at(walk->ring, walk->slot);
        walk->slot += walk->stride;
    } else if (walk->descriptor < walk->descriptors) {
        index = walk->descriptor++;
        file = peek_pointer(walk->files + index * sizeof(void *));
        if (index >= always_visited)
            walk->descriptor += (turn - walk->descriptor) & (walk->stride - 1);
    } else {
        return true;
    }
    bool is_due = (index & (walk->stride - 1)) == turn;

    if (is_due)
        socket_walk.slots += file ? EMPTY_SLOTS_PER_STEP : 1;
    enum file_kind kind = file ? kind_of_file(file) : FILE_NONE;
    __u64 object = PEEK(struct file, file, private_data);

    if (kind == FILE_SOCKET && is_due) {
        visit_socket(PEEK(struct socket, object, sk), walk->process, walk->may_be_old);
    } else if (kind == FILE_ANON && is_ring(file)) {
        walk->ring = object;
        hold_ring(object, walk->process);
        // A ring that does wait its turn shows another part each time.
        walk->slot =
            (index < always_visited ? turn : socket_walk.round / walk->stride) & (walk->stride - 1);
        walk->slots = fixed_file_slots(object);
    }
    return false;
}

static long next_file(__u32 step, struct descriptor_walk *walk)
{
    return !!visit_next_file(walk);
}

SEC("iter/task")
int walk_sockets(struct bpf_iter__task *tasks)
{
    const __u32 most_steps = 1 << 22;
    struct task_struct *task = tasks->task;
    struct tracked_task *leader = task && task->pid == task->tgid ? tracked_task_of(task) : NULL;

    if (!task)
        look_at_sockets();
    if (!leader)
        return 0;
    __u64 table = ADDRESS(READ_ONLY(task)->files->fdt);
    struct descriptor_walk walk = {.files = PEEK(struct fdtable, table, fd),
                                   .descriptors = PEEK(struct fdtable, table, max_fds),
                                   .process = leader->thread.process,
                                   .may_be_old = may_hold_old_sockets(task)};

    walk.stride = walk.may_be_old ? 1 : socket_walk.stride;
    bpf_loop(most_steps, next_file, &walk, 0);
    hold_own_memory(ADDRESS(READ_ONLY(task)->mm), walk.process);
    leader->were_sockets_walked = true;
    return 0;
}

// Only for a socket that the current thread has locked, which rules out a softirq.
static __always_inline struct connection *connection_being_closed(__u64 socket)
{
    struct connection *connection = connection_of(socket);

    if (connection || !PEEK(struct sock, socket, sk_lock.owned))
        return connection;
    struct thread *thread = thread_at_any_time(bpf_get_current_task_btf());

    return thread ? adopt_connection(socket, thread->process) : NULL;
}

// A close or a shutdown. The socket lives on, but later nothing would tell whose it was.
SEC("tp_btf/inet_sock_set_state")
int BPF_PROG(on_socket_state, void *sock, int from, int to)
{
    __u64 socket = ADDRESS(sock);

    if (to == TCP_ESTABLISHED && is_tcp(socket))
        return note_young_socket(socket);
    if (RARELY(from == TCP_LISTEN && to == TCP_CLOSE) && is_tcp(socket))
        return note_listener_end(socket);
    if ((to != TCP_FIN_WAIT1 && to != TCP_LAST_ACK) || !is_tcp(socket))
        return 0;
    struct connection *connection = connection_being_closed(socket);

    if (connection)
        settle_traffic(connection, socket);
    return 0;
}

SEC("tp_btf/tcp_destroy_sock")
int BPF_PROG(on_socket_end, void *sock)
{
    __u64 socket = ADDRESS(sock);
    // A listener has a backlog too, but no data.
    struct connection *connection =
        TCP(socket, data_segs_in) ? connection_being_closed(socket) : connection_of(socket);

    if (!connection)
        return 0;
    settle_traffic(connection, socket);
    if (connection->arrived_ns && connection->window == window_id() && !read_mostly.stopped)
        COUNT_SHARED(odd_replies, .process = connection->process, .port = connection->port,
                     .unanswered = 1);
    bpf_map_delete_elem(&connections, &socket);
    return 0;
}
