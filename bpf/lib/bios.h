// The way from a bio back to the read or write that it is for.
#pragma once

#include "base.h"

#define KIOCB_PLACES 4

// Direct I/O keeps its kiocb behind bi_private, or in a struct around the bio. Nothing says which,
// so the caller must check what it gets.
static __always_inline __u64 guess_kiocb(__u64 bio, int place)
{
    __u64 private = PEEK(struct bio, bio, bi_private);

    switch (place) {
    case 0:
        return private ? iomap_dio_iocb(private) : 0;
    case 1:
        return private ? PEEK(struct blkdev_dio, private, iocb) : 0;
    case 2:
        return PEEK(struct blkdev_dio, CONTAINER(struct blkdev_dio, bio, bio), iocb);
    default:
        return simple_dio_iocb(bio);
    }
}
