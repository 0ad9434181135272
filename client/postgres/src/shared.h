// The shared memory: a slot for each backend, and a pool of blocks that their streams share.
// No lock guards any of it, so no process can hold up another. The text store lies after it.
#pragma once

#include "port/atomics.h"
#include "storage/latch.h"
#include "utils/backend_status.h"

#include "record.h"
#include "settings.h"

#define BLOCK_SIZE 8192

// A position in a stream.
typedef struct StreamCursor {
    uint64 position;
    uint32 block; // the one that holds that byte
} StreamCursor;

// A process that is connected to a database. Guarded by `version`, which is odd during a change.
typedef struct Connection {
    pg_atomic_uint32 version;
    PgBackendStatus *status; // NULL while nobody is connected
    Labels labels;           // those of its current statement
    char login[NAMEDATALEN];
} Connection;

// The top-level statement that a client runs or ran last, with the text that its event has. The
// server's parser has accepted that text. Guarded by `version`, which is odd during a change.
typedef struct Running {
    // When the statement's message arrived, or 0. If the server's status has another time, the
    // backend has gone on to a statement that it has yet to publish.
    TimestampTz arrival;
    uint64 query_id; // not guarded
    TextId plan_id;  // not guarded
    pg_atomic_uint32 version;
    TextId text_id; // 0 if the text is at `shared_running_text`
    uint16 text_len;
    bool cut;
} Running;

// A slot belongs to whichever process has the PGPROC of the same number. Its stream continues from
// one process to the next, so a process that ends leaves nothing to clean up.
typedef struct Slot {
    // Written by the backend. All that a statement writes is in the first 64 bytes.
    pg_atomic_uint64 written; // bytes, all of whole records
    pg_atomic_uint64 events;  // written or dropped
    pg_atomic_uint64 dropped;
    Running running;
    uint32 last_block;
    bool hidden; // cmdstat.track is none in the connection
    Connection connection;

    // Written by the worker, and kept here so that a restarted worker can resume.
    StreamCursor read;
    uint64 dropped_seen;
    Labels labels;
} pg_attribute_aligned(PG_CACHE_LINE_SIZE) Slot;

typedef struct Shared {
    Slot *slots;
    int slot_count;
    char *running_texts;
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
// The pool. The pointer is not in `Shared`, so that writing an event need not touch that.
extern char *shared_blocks;

void shared_install(void);

// Wakes the worker if it asked to be woken for this reason. Only the first caller does so.
void shared_wake_worker(uint32 reason);

static inline uint32 shared_blocks_waiting(void) {
    return shared->pool_size - pg_atomic_read_u32(&shared->free_count);
}

static inline size_t shared_running_text_size(void) {
    return settings.running_text_kb * 1024;
}

static inline char *shared_running_text(const Slot *slot) {
    return shared->running_texts + (slot - shared->slots) * shared_running_text_size();
}

// Increments a counter that has one writer, without a locked instruction.
static inline void shared_count(pg_atomic_uint64 *counter) {
    pg_atomic_write_u64(counter, pg_atomic_read_u64(counter) + 1);
}
