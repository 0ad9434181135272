// Inner statements are those that no client waits for directly: nested ones, and all those of
// background workers and WAL senders. They are timed from the hooks, not from the replies.
#pragma once

#include "executor/execdesc.h"
#include "lib/ilist.h"

#include "clock.h"
#include "event.h"

typedef struct InnerEvent {
    Event event;
    Usage usage; // when it was last resumed
} InnerEvent;

// A plan, from the start of its executor to the end.
typedef struct Execution {
    InnerEvent inner;
    CmdType operation;
    bool owns_text;
    bool ran, running, reported;
    char user[NAMEDATALEN];
    dlist_node node; // while it is in the free list
    MemoryContextCallback on_free;
} Execution;

// The SQLSTATE of the FATAL error that is ending the process, which no PG_CATCH sees.
extern int inner_fatal_sqlstate;

void inner_begin(Event *event, Text text, uint64 query_id, bool nested);

static inline void inner_resume(InnerEvent *inner) {
    usage_mark(&inner->usage);
    inner->event.cost.ns -= clock_monotonic();
}

static inline void inner_pause(InnerEvent *inner) {
    Event *event = &inner->event;
    event->end = clock_monotonic();
    event->cost.ns += event->end;
    usage_charge(&inner->usage, &event->cost);
}

// Within PG_CATCH: pauses, and reports the event with the error that was caught.
void inner_fail(InnerEvent *inner);

// An execution to pass to `inner_track` or `inner_discard`, or NULL if memory has run out.
Execution *inner_new(void);

void inner_discard(Execution *execution);

// Tracks an executor that has started, until its memory is freed.
void inner_track(Execution *execution, QueryDesc *query);

// The execution of a plan, or NULL if the plan is not tracked.
Execution *inner_find(const QueryDesc *query);

// Reports an execution, unless it has been reported already.
void inner_end(Execution *execution);
