// A slot's stream: bytes in a chain of blocks, with one writer and one reader.
//
// A writer publishes a record only when it is whole, and a reader moves on only when it has
// passed one on. Nothing here can raise an error or notice an interrupt.
#pragma once

#include "shared.h"
#include "text.h"

static inline char *stream_at(StreamCursor cursor) {
    return shared_blocks + (Size)cursor.block * BLOCK_SIZE + cursor.position % BLOCK_SIZE;
}

// Whether `len` bytes from here lie in one block, and leave the cursor in it.
static inline bool stream_within_block(StreamCursor cursor, size_t len) {
    return cursor.position % BLOCK_SIZE + len < BLOCK_SIZE;
}

static inline StreamCursor stream_end(Slot *slot) {
    return (StreamCursor){pg_atomic_read_u64(&slot->written), slot->last_block};
}

static inline void stream_publish(Slot *slot, uint64 end) {
    pg_write_barrier();
    pg_atomic_write_u64(&slot->written, end);
}

// Appends and publishes all the parts, or none if the pool has no room.
bool stream_append(Slot *slot, const Text *parts, int count);

// Wakes the worker if it sleeps while many blocks wait.
void stream_wake_on_backlog(void);

// Copies out published bytes, or skips them if `to` is NULL, and moves the cursor.
void stream_read_across(StreamCursor *cursor, void *to, size_t len);

// Like stream_read_across, for a few bytes, which seldom lie across blocks.
static inline void stream_read(StreamCursor *cursor, void *to, size_t len) {
    if (likely(stream_within_block(*cursor, len))) {
        memcpy(to, stream_at(*cursor), len);
        cursor->position += len;
    } else {
        stream_read_across(cursor, to, len);
    }
}

// Returns the blocks before the cursor to the pool.
void stream_release(Slot *slot, StreamCursor cursor);
