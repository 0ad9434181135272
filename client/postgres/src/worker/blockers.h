// Finds who blocks whom, as pg_blocking_pids does. That function takes every partition of the lock
// table for each waiter; this takes one partition once for each lock that has waiters.
#pragma once

#include "datatype/timestamp.h"

// The most that the client library sends.
#define MAX_BLOCKERS 32

// A process with its parallel workers.
typedef struct Blocking {
    // Those that hold the lock, and then those that are ahead in its queue. A prepared transaction
    // is 0.
    uint32 blockers[MAX_BLOCKERS];
    int count;
    TimestampTz since; // 0 if it does not wait
    bool blocks_others;
} Blocking;

void blockers_start(void);

void blockers_update(void);

// What the last update found of a slot's process, or NULL if that neither waits nor blocks.
const Blocking *blockers_of(int number);

// The pid of a standby's startup process, which has no slot, if it blocks others. Otherwise 0.
int blockers_startup_pid(void);
