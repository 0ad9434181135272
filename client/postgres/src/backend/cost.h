// What a statement has cost: its time, and the resources that the server counts for a process.
//
// Most statements change two counters at most, so only those in use are cleared, copied and read.
#pragma once

#include "executor/instrument.h"

#include "record.h"

typedef struct EventCost {
    uint64 ns;
    uint32 in_use; // a bit for each counter that is not zero; the others hold anything
    uint64 counters[COUNTERS];
} EventCost;

static inline void cost_clear(EventCost *cost) {
    cost->ns = cost->in_use = 0;
}

static inline void cost_count(EventCost *cost, Counter counter, uint64 amount) {
    if (likely(amount == 0))
        return;
    cost->counters[counter] = amount + (cost->in_use >> counter & 1 ? cost->counters[counter] : 0);
    cost->in_use |= 1U << counter;
}

void cost_add(EventCost *cost, const EventCost *more);

// The process's running totals at some moment.
typedef struct Usage {
    int64 shared_hits;
    uint64 wal_bytes;
    // The totals only grow, and an I/O time only with a count of blocks. So while this sum stays
    // the same, `buffers` need not be read.
    int64 other_blocks;
    BufferUsage buffers;
} Usage;

void usage_mark(Usage *usage);

// Adds what has been used since the mark to the cost, and moves the mark to now.
void usage_charge(Usage *since, EventCost *cost);

// Moves the mark to now.
void usage_skip(Usage *since);
