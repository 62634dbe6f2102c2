/* Growable byte queues. */
#include <err.h>
#include <stdlib.h>
#include <string.h>

#include "resp.h"

void *allocate(size_t count, size_t size)
{
    void *memory = calloc(count, size);
    if (!memory)
        err(1, "calloc");
    return memory;
}

void buffer_append(struct buffer *buffer, const void *data, size_t length)
{
    if (!length)
        return;
    if (buffer->end + length > buffer->capacity && buffer->start) {
        memmove(buffer->data, buffer->data + buffer->start, buffer_length(buffer));
        buffer->end -= buffer->start;
        buffer->start = 0;
    }
    if (buffer->end + length > buffer->capacity) {
        buffer->capacity = 2 * (buffer->end + length);
        buffer->data = realloc(buffer->data, buffer->capacity);
        if (!buffer->data)
            err(1, "realloc");
    }
    memcpy(buffer->data + buffer->end, data, length);
    buffer->end += length;
}

void buffer_consume(struct buffer *buffer, size_t length)
{
    buffer->start += length;
    if (buffer->start == buffer->end)
        buffer->start = buffer->end = 0;
}
