// Statements that no client waits for directly: nested ones, and all those of background
// workers. They are timed from the hooks.
#pragma once

#include "executor/execdesc.h"
#include "lib/ilist.h"

#include "clock.h"
#include "event.h"

// A plan, from the start of its executor to the end.
typedef struct Execution {
    Event event;
    CmdType operation;
    bool owns_text;
    bool ran, running, reported;
    char user[NAMEDATALEN];
    dlist_node node; // while it is spare
    MemoryContextCallback on_free;
} Execution;

// Of the error that is ending the process. Such an error does not pass through PG_CATCH.
extern int inner_fatal_sqlstate;

void inner_begin(Event *event, Text text, uint64 query_id, bool nested);

static inline void inner_resume(Event *event) {
    cost_add_usage(&event->cost, -1);
    event->cost.ns -= clock_monotonic();
}

static inline void inner_pause(Event *event) {
    event->end = clock_monotonic();
    event->cost.ns += event->end;
    cost_add_usage(&event->cost, 1);
}

// Within PG_CATCH: pauses, and reports the event with the error that was caught.
void inner_fail(Event *event);

// One to be followed or discarded, or NULL if memory has run out.
Execution *inner_new(void);

void inner_discard(Execution *execution);

// Follows an executor that has started, until its memory is freed.
void inner_follow(Execution *execution, QueryDesc *query);

// NULL if it is not followed.
Execution *inner_find(const QueryDesc *query);

// Reports an execution, once.
void inner_end(Execution *execution);
