// The figures and texts that a backend collects for one statement.
#pragma once

#include "cost.h"
#include "inlining.h"
#include "record.h"
#include "text.h"

// How the server read backslashes in the text.
typedef enum Quoting { QUOTING_UNKNOWN, QUOTING_STANDARD, QUOTING_BACKSLASH } Quoting;

typedef struct Event {
    Text text;
    Text parameters;
    const char *user; // NULL is the role of the current top-level statement
    uint64 rows;
    uint64 query_id;
    uint64 shape; // of its plan, or 0
    int64 end;
    int sqlstate;
    uint16 flags; // RECORD_ bits
    Quoting quoting;
    // If not 0, `text` is a prepared statement's own, and the text store has it under this id.
    TextId text_id;
    // If not 0, the text store has the outline under this id, and `shape` need not be looked up.
    // That holds only until the next top-level statement begins.
    TextId plan_id;
    EventCost cost;
} Event;

#define EVENT_HEAD offsetof(Event, cost.counters)

// Leaves the counters, since none is in use afterwards.
static inline void event_clear(Event *event) {
    // A memset of more than 64 bytes would compile to `rep stos`, which is slow to start.
    memset(event, 0, 64);
    memset((char *)event + 64, 0, EVENT_HEAD - 64);
}

// Like an assignment, without the counters that are not in use.
static inline void event_copy(Event *to, const Event *from) {
    memcpy(to, from, EVENT_HEAD);
    for_each_counter (counter, from->cost.in_use)
        to->cost.counters[counter] = from->cost.counters[counter];
}
