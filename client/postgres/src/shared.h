// The shared memory: a slot for each backend, and a pool of blocks that their streams share.
// No lock guards any of it, so no process can hold up another. The text store lies after it.
#pragma once

#include "port/atomics.h"
#include "storage/latch.h"
#include "utils/backend_status.h"

#include "record.h"

#define BLOCK_SIZE 8192

// A position in a stream.
typedef struct StreamCursor {
    uint64 position;
    uint32 block; // the one that holds that byte
} StreamCursor;

// Who is connected, for the activity view. Guarded by `version`, which is odd during a change.
typedef struct Connection {
    pg_atomic_uint32 version;
    bool hidden;             // cmdstat.track is none in it; not guarded by `version`
    PgBackendStatus *status; // NULL while nobody is connected
    Labels labels;
} Connection;

// A slot belongs to whichever process has the PGPROC of the same number. Its stream continues from
// one process to the next, so a process that ends leaves nothing to clean up.
typedef struct Slot {
    // Written by the backend.
    pg_atomic_uint64 written; // bytes, all of whole records
    pg_atomic_uint64 events;  // written or dropped
    pg_atomic_uint64 dropped;
    uint32 last_block;
    Connection connection;

    // Written by the worker, and kept here so that a restarted worker can resume.
    StreamCursor read;
    uint64 dropped_seen;
    Labels labels;
} pg_attribute_aligned(PG_CACHE_LINE_SIZE) Slot;

typedef struct Shared {
    Slot *slots;
    int slot_count;
    char *blocks;
    volatile uint32 *links; // each block's successor, in its stream or in the free list
    uint32 pool_size;       // blocks beyond the one that each stream always has

    Latch *volatile worker;
    uint64 lost_in_crash;
    uint64 unreported_losses; // lost events that the client library has yet to count
    uint64 accounted_events;  // events that the client library has sent or counted as dropped

    pg_atomic_uint64 free_list; // low half: the first block; high half: a version, against ABA
    pg_atomic_uint32 free_count;
    pg_atomic_uint32 wake_on; // WAKE_ bits
} Shared;

enum { WAKE_ON_BACKLOG = 1, WAKE_ON_CONNECTION = 2 };

extern Shared *shared;

void shared_install(void);

// Wakes the worker if it asked to be woken for this reason. Only the first caller does so.
void shared_wake_worker(uint32 reason);

static inline uint32 shared_blocks_waiting(void) {
    return shared->pool_size - pg_atomic_read_u32(&shared->free_count);
}

// Increments a counter that has one writer, without a locked instruction.
static inline void shared_count(pg_atomic_uint64 *counter) {
    pg_atomic_write_u64(counter, pg_atomic_read_u64(counter) + 1);
}
