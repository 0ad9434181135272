#include "postgres.h"

#include "utils/memutils.h"

#include "clock.h"
#include "forward.h"
#include "samples.h"
#include "sender.h"
#include "stored_texts.h"
#include "stream.h"
#include "text_buffer.h"

// An event takes at most this much of the budget, since the client library paces long texts itself.
#define MAX_BUDGET_PER_EVENT (32 * 1024)

#define NAME(text)                                                                                 \
    { text, sizeof(text) - 1 }
static const Text counter_names[COUNTERS] = {
    [SHARED_BLKS_HIT] = NAME("shared_blks_hit"),
    [SHARED_BLKS_READ] = NAME("shared_blks_read"),
    [SHARED_BLKS_DIRTIED] = NAME("shared_blks_dirtied"),
    [SHARED_BLKS_WRITTEN] = NAME("shared_blks_written"),
    [TEMP_BLKS_READ] = NAME("temp_blks_read"),
    [TEMP_BLKS_WRITTEN] = NAME("temp_blks_written"),
    [LOCAL_BLKS_HIT] = NAME("local_blks_hit"),
    [LOCAL_BLKS_READ] = NAME("local_blks_read"),
    [LOCAL_BLKS_DIRTIED] = NAME("local_blks_dirtied"),
    [LOCAL_BLKS_WRITTEN] = NAME("local_blks_written"),
    [SHARED_BLK_READ_US] = NAME("shared_blk_read_us"),
    [SHARED_BLK_WRITE_US] = NAME("shared_blk_write_us"),
    [LOCAL_BLK_READ_US] = NAME("local_blk_read_us"),
    [LOCAL_BLK_WRITE_US] = NAME("local_blk_write_us"),
    [TEMP_BLK_READ_US] = NAME("temp_blk_read_us"),
    [TEMP_BLK_WRITE_US] = NAME("temp_blk_write_us"),
    [WAL_BYTES] = NAME("wal_bytes"),
    [PLAN_NS] = NAME("plan_ns"),
    [EXEC_NS] = NAME("exec_ns"),
};

// For each slot, the client's backend with the slot's labels, or NULL.
static cmdstat_backend **backends;
static int next_slot;
// Holds a text that spans blocks, in one piece.
static TextBuffer joined;
// The wall clock less the monotonic one.
static int64 clock_offset;

void forward_start(void) {
    backends = MemoryContextAllocZero(TopMemoryContext, shared->slot_count * sizeof *backends);
    stored_texts_start();
}

static void close_backend(int number) {
    cmdstat_backend_close(backends[number]);
    backends[number] = NULL;
}

void forward_close_backends(void) {
    for (int number = 0; number < shared->slot_count; number++)
        close_backend(number);
}

// The next bytes of a stream, in one piece, or NULL if memory has run out.
static const char *read_bytes(StreamCursor *cursor, size_t len) {
    if (stream_within_block(*cursor, len)) {
        const char *bytes = stream_at(*cursor);
        cursor->position += len;
        return bytes;
    }
    char *buffer = text_buffer_reserve(&joined, len);
    stream_read_across(cursor, buffer, len);
    return buffer;
}

static void forward_event(int number, const Record *record, StreamCursor *cursor) {
    cmdstat_counter counters[COUNTERS];
    size_t count = 0;
    for_each_counter (counter, record->counters) {
        counters[count].name = counter_names[counter];
        stream_read(cursor, &counters[count++].value, sizeof(uint64));
    }
    bool is_stored = record->flags & RECORD_STORED;
    const cmdstat_prepared *prepared = is_stored ? stored_texts_handle(record->text_id) : NULL;
    size_t text_len = is_stored ? 0 : record->text_len;
    size_t outline_at = text_len + record->parameters_len;
    size_t outline_len = record->flags & RECORD_OUTLINE ? record->outline_len : 0;
    const char *texts = read_bytes(cursor, outline_at + outline_len);
    if (!backends[number])
        backends[number] = sender_open_backend(&shared->slots[number].labels, CMDSTAT_UNLISTED);
    if (!texts || (is_stored && !prepared) || !backends[number]) {
        shared->unreported_losses++;
        return;
    }
    cmdstat_plan *own_plan =
        outline_len > 0 ? cmdstat_plan_new((Text){texts + outline_at, outline_len}) : NULL;
    cmdstat_event event = {
        .size = sizeof event,
        .command = {texts, text_len},
        .prepared = prepared,
        .parameters = {texts + text_len, record->parameters_len},
        .duration_ns = record->duration,
        .rows = record->rows,
        .error = text_of(record->sqlstate ? unpack_sql_state(record->sqlstate) : ""),
        .counters = counters,
        .counters_len = Min(count, CMDSTAT_MAX_COUNTERS),
        .ended_unix_ns = record->end + (record->flags & RECORD_MONOTONIC ? clock_offset : 0),
        .query_id = record->query_id,
        .flags = (record->flags & RECORD_CUT ? CMDSTAT_CUT : 0) |
                 (record->flags & RECORD_NESTED ? CMDSTAT_NESTED : 0),
        .plan = outline_len > 0 ? own_plan : stored_texts_plan(record->plan_id),
    };
    cmdstat_record(backends[number], &event);
    samples_match_event(number, backends[number], &event);
    if (own_plan)
        cmdstat_plan_free(own_plan);
}

static size_t forward_slot(int number, size_t budget) {
    Slot *slot = &shared->slots[number];
    uint64 dropped = pg_atomic_read_u64(&slot->dropped);
    if (dropped != slot->dropped_seen) {
        shared->unreported_losses += dropped - slot->dropped_seen;
        slot->dropped_seen = dropped;
    }

    uint64 written = pg_atomic_read_u64(&slot->written);
    pg_read_barrier();
    size_t moved = 0;
    while (slot->read.position < written && moved < budget) {
        StreamCursor cursor = slot->read;
        Record record;
        stream_read(&cursor, &record, sizeof record);
        if (record.flags & RECORD_LABELS) {
            stream_read(&cursor, &slot->labels, sizeof slot->labels);
            close_backend(number);
        } else {
            forward_event(number, &record, &cursor);
        }
        moved += Min(cursor.position - slot->read.position, MAX_BUDGET_PER_EVENT);
        stream_release(slot, cursor);
    }
    return moved;
}

size_t forward(size_t budget) {
    clock_offset = clock_wall() - clock_monotonic();
    size_t moved = 0;
    for (int i = 0; i < shared->slot_count && moved < budget; i++) {
        moved += forward_slot(next_slot, budget - moved);
        next_slot = (next_slot + 1) % shared->slot_count;
    }
    if (moved == 0)
        text_buffer_trim(&joined);
    stored_texts_reclaim();
    return moved;
}
