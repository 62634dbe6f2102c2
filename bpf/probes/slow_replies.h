// What is noted of an exchange in order to tell why it was slow.
#pragma once

#include "lib/connections.h"

static __always_inline void exchange_arrived(struct connection *connection, __u64 socket)
{
}

static __always_inline void exchange_read(struct connection *connection, __u64 socket,
                                          struct thread *thread)
{
}

static __always_inline void exchange_answered(void *context, struct connection *connection,
                                              __u64 socket, __u64 ns)
{
}
