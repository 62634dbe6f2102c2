// Requests and bios in flight, by address: a direct-mapped table, and a hash for the collisions.
#pragma once

#include "base.h"

// A request that skips its CQE ends unseen, so another may take its slot.
#define EVICTABLE 1

struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(map_flags, BPF_F_MMAPABLE);
    __type(key, __u32);
    __type(value, struct flight);
} flights SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_HASH);
    __uint(map_flags, BPF_F_NO_PREALLOC);
    __type(key, __u64);
    __type(value, struct flight);
} spilled_flights SEC(".maps");

// Requests are 256 bytes apart, so the neighbours in a slab never collide.
static __always_inline struct flight *home_slot(__u64 address)
{
    __u32 index = (address >> 8 ^ address >> 21) & (options.flight_slots - 1);

    return bpf_map_lookup_elem(&flights, &index);
}

static __always_inline struct flight *find_flight(__u64 address)
{
    struct flight *slot = home_slot(address);

    if (!slot || (slot->address & ~EVICTABLE) == address)
        return slot;
    return RARELY(slot->has_spilled) ? bpf_map_lookup_elem(&spilled_flights, &address) : NULL;
}

__noinline int spill(__u64 address)
{
    struct flight flight = {.address = address};

    if (!settled.any_spilled)
        settled.any_spilled = true;
    if (bpf_map_update_elem(&spilled_flights, &address, &flight, BPF_ANY))
        lose(LOST_REQUESTS, 1);
    return 0;
}

// Returns a slot with its evidence cleared, for the caller to fill.
static __always_inline struct flight *begin_flight(__u64 address, bool evictable)
{
    struct flight *flight = home_slot(address);

    if (!flight)
        return NULL;
    __u64 occupant = flight->address;
    bool is_free = !occupant || occupant & EVICTABLE || occupant == address;

    if (RARELY(!is_free || __sync_val_compare_and_swap(&flight->address, occupant,
                                                       address | evictable) != occupant)) {
        if (evictable)
            return NULL;
        flight->has_spilled = true;
        spill(address);
        return bpf_map_lookup_elem(&spilled_flights, &address);
    }
    flight->submitted_ns = 0;
    flight->punted = flight->polled = flight->disk = flight->bio = 0;
    return flight;
}

static __always_inline void end_flight(__u64 address)
{
    struct flight *slot = home_slot(address);

    if (!slot)
        return;
#if defined(__TARGET_ARCH_x86)
    // Nobody else changes an occupied slot, and x86 keeps our reads of it before this store.
    if (slot->address == address) {
        *(volatile __u64 *)&slot->address = 0;
        return;
    }
#endif
    __u64 occupant = slot->address;

    if ((occupant & ~EVICTABLE) == address)
        __sync_val_compare_and_swap(&slot->address, occupant, 0);
    else
        bpf_map_delete_elem(&spilled_flights, &address);
}
