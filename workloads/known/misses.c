/* How often the kernel has skipped a BPF program because it was already running on that CPU. */
#include <linux/bpf.h>

#include "known.h"

static long bpf(enum bpf_cmd command, union bpf_attr *attributes)
{
    return syscall(SYS_bpf, command, attributes, sizeof(*attributes));
}

long count_recursion_misses(void)
{
    static union bpf_attr next, by_id, query;
    long misses = 0;
    for (next.start_id = 0;; next.start_id = by_id.prog_id) {
        next.next_id = 0;
        if (bpf(BPF_PROG_GET_NEXT_ID, &next) < 0)
            return misses;
        by_id.prog_id = next.next_id;
        int program = bpf(BPF_PROG_GET_FD_BY_ID, &by_id);
        if (program < 0)
            continue;
        struct bpf_prog_info info = {0};
        query.info.bpf_fd = program;
        query.info.info_len = sizeof(info);
        query.info.info = (uintptr_t)&info;
        if (!bpf(BPF_OBJ_GET_INFO_BY_FD, &query))
            misses += info.recursion_misses;
        close(program);
    }
}
