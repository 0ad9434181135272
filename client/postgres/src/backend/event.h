// The figures and texts that a backend collects for one statement.
#pragma once

#include "executor/instrument.h"

#include "inlining.h"
#include "record.h"
#include "text.h"

typedef struct EventCost {
    uint64 ns;
    uint64 counters[COUNTERS];
} EventCost;

// How the server read backslashes in the text.
typedef enum Quoting { QUOTING_UNKNOWN, QUOTING_STANDARD, QUOTING_BACKSLASH } Quoting;

typedef struct Event {
    Text text;
    Text parameters;
    const char *user; // NULL is the role of the current top-level statement
    EventCost cost;
    uint64 rows;
    uint64 query_id;
    int64 end;
    int sqlstate;
    uint16 flags; // RECORD_ bits
    Quoting quoting;
    // If not 0, `text` is a prepared statement's own, and the text store has it under this id.
    TextId text_id;
} Event;

// Adds the process's running totals, times `sign`. Taking them away at the start of some work
// and adding them at its end leaves what the work used.
static inline void cost_add_usage(EventCost *cost, int64 sign) {
    cost->counters[SHARED_BLKS_HIT] += sign * pgBufferUsage.shared_blks_hit;
    cost->counters[SHARED_BLKS_READ] += sign * pgBufferUsage.shared_blks_read;
    cost->counters[SHARED_BLKS_DIRTIED] += sign * pgBufferUsage.shared_blks_dirtied;
    cost->counters[SHARED_BLKS_WRITTEN] += sign * pgBufferUsage.shared_blks_written;
    cost->counters[TEMP_BLKS_READ] += sign * pgBufferUsage.temp_blks_read;
    cost->counters[TEMP_BLKS_WRITTEN] += sign * pgBufferUsage.temp_blks_written;
    cost->counters[WAL_BYTES] += sign * pgWalUsage.wal_bytes;
}

static inline void cost_add(EventCost *cost, const EventCost *more) {
    cost->ns += more->ns;
#pragma GCC unroll 16
    for (int i = 0; i < COUNTERS; i++)
        cost->counters[i] += more->counters[i];
}
