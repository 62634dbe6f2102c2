/* The keys and values: a chained hash table of fixed width. */
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include "resp.h"

enum {
    BUCKETS = 1 << 17
};

struct entry {
    struct entry *next;
    size_t key_length, value_length;
    char bytes[]; /* the key, then the value */
};

static struct entry *buckets[BUCKETS];

/* The link that points at the key's entry, or the empty link at the end of its chain. */
static struct entry **find(struct slice key)
{
    uint32_t hash = 2166136261u;
    for (size_t i = 0; i < key.length; i++)
        hash = (hash ^ (unsigned char)key.data[i]) * 16777619u;

    struct entry **link = &buckets[hash % BUCKETS];
    while (*link &&
           ((*link)->key_length != key.length || memcmp((*link)->bytes, key.data, key.length)))
        link = &(*link)->next;
    return link;
}

bool store_get(struct slice key, struct slice *value)
{
    const struct entry *entry = *find(key);
    if (entry)
        *value = (struct slice){entry->bytes + entry->key_length, entry->value_length};
    return entry;
}

void store_set(struct slice key, struct slice value)
{
    struct entry **link = find(key), *old = *link;
    if (!old || old->value_length != value.length) {
        *link = allocate(1, sizeof(struct entry) + key.length + value.length);
        **link = (struct entry){old ? old->next : NULL, key.length, value.length};
        memcpy((*link)->bytes, key.data, key.length);
        free(old);
    }
    memcpy((*link)->bytes + key.length, value.data, value.length);
}
