#include "postgres.h"

#include "stream.h"

// A sleeping worker is woken once this many blocks wait, or an eighth of a small pool.
#define BACKLOG 32

static uint64 next_list(uint64 list, uint32 first) {
    return ((list >> 32) + 1) << 32 | first;
}

// Reserves blocks, so that as many calls of `take_block` are sure to succeed.
static bool reserve(uint32 blocks, uint32 to_leave) {
    uint32 count = pg_atomic_read_u32(&shared->free_count);
    do {
        if (count < blocks + to_leave)
            return false;
    } while (!pg_atomic_compare_exchange_u32(&shared->free_count, &count, count - blocks));
    return true;
}

static uint32 take_block(void) {
    uint64 list = pg_atomic_read_u64(&shared->free_list);
    for (;;) {
        pg_read_barrier();
        uint64 rest = next_list(list, shared->links[(uint32)list]);
        if (pg_atomic_compare_exchange_u64(&shared->free_list, &list, rest))
            return (uint32)list;
    }
}

static void free_block(uint32 block) {
    uint64 list = pg_atomic_read_u64(&shared->free_list);
    do
        shared->links[block] = (uint32)list;
    while (!pg_atomic_compare_exchange_u64(&shared->free_list, &list, next_list(list, block)));
    pg_atomic_fetch_add_u32(&shared->free_count, 1);
}

static size_t rest_of_block(StreamCursor cursor) {
    return BLOCK_SIZE - cursor.position % BLOCK_SIZE;
}

static void write_part(StreamCursor *cursor, Text part) {
    while (part.len > 0) {
        size_t len = Min(part.len, rest_of_block(*cursor));
        memcpy(stream_at(*cursor), part.ptr, len);
        part = text_between(part.ptr + len, text_end(part));
        cursor->position += len;
        if (cursor->position % BLOCK_SIZE == 0) {
            uint32 next = take_block();
            shared->links[cursor->block] = next;
            cursor->block = next;
            // A fault on a read has the kernel map the neighbouring pages too. One on a write would
            // map only its own, and each backend would take a fault for each page of the pool.
            (void)*(volatile char *)stream_at(*cursor);
        }
    }
}

void stream_wake_on_backlog(void) {
    if (shared_blocks_waiting() >= Min(BACKLOG, shared->pool_size / 8))
        shared_wake_worker(WAKE_ON_BACKLOG);
}

bool stream_append(Slot *slot, const Text *parts, int count) {
    size_t len = 0;
    for (int i = 0; i < count; i++)
        len += parts[i].len;
    StreamCursor cursor = stream_end(slot);
    uint32 blocks = (cursor.position % BLOCK_SIZE + len) / BLOCK_SIZE;
    // Long texts leave a quarter of the pool, so that they cannot crowd out whole events.
    if (blocks > 0 && !reserve(blocks, len > BLOCK_SIZE ? shared->pool_size / 4 : 0))
        return false;
    for (int i = 0; i < count; i++)
        write_part(&cursor, parts[i]);
    slot->last_block = cursor.block;
    stream_publish(slot, cursor.position);
    return true;
}

void stream_read_across(StreamCursor *cursor, void *to, size_t len) {
    for (size_t done = 0; done < len;) {
        size_t part = Min(len - done, rest_of_block(*cursor));
        if (to)
            memcpy((char *)to + done, stream_at(*cursor), part);
        done += part;
        cursor->position += part;
        if (cursor->position % BLOCK_SIZE == 0)
            cursor->block = shared->links[cursor->block];
    }
}

void stream_release(Slot *slot, StreamCursor cursor) {
    while (slot->read.block != cursor.block) {
        uint32 block = slot->read.block;
        slot->read.block = shared->links[block];
        free_block(block);
    }
    slot->read.position = cursor.position;
}
