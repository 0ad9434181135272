#include "postgres.h"

#include "utils/memutils.h"

#include "clock.h"
#include "shared.h"
#include "stored_texts.h"
#include "text_store.h"

// Retiring visits every text, so it is done at most this often.
#define RETIRE_EVERY (200 * MILLISECOND)

// By text id. They belong to no client, and so last when that is reopened.
static cmdstat_prepared **handles;
static cmdstat_plan **plans;

// While texts are retired: where each stream ended at that time. No later record names them.
static uint64 *stream_ends;
static bool has_retired;
static int64 retire_at;

void stored_texts_start(void) {
    handles = MemoryContextAllocZero(TopMemoryContext, text_store_id_limit() * sizeof *handles);
    plans = MemoryContextAllocZero(TopMemoryContext, text_store_id_limit() * sizeof *plans);
    stream_ends = MemoryContextAlloc(TopMemoryContext, shared->slot_count * sizeof *stream_ends);
}

Text stored_texts_read(TextId id) {
    static char text[MAX_STORED_TEXT];
    text_store_read(id, text);
    return (Text){text, text_store_len(id)};
}

const cmdstat_prepared *stored_texts_handle(TextId id) {
    if (unlikely(!handles[id]))
        handles[id] = cmdstat_prepare(stored_texts_read(id));
    return handles[id];
}

const cmdstat_plan *stored_texts_plan(TextId id) {
    if (id != 0 && unlikely(!plans[id]))
        plans[id] = cmdstat_plan_new(stored_texts_read(id));
    return plans[id];
}

static void free_handle(TextId id) {
    cmdstat_prepared_free(handles[id]);
    cmdstat_plan_free(plans[id]);
    handles[id] = NULL;
    plans[id] = NULL;
}

static bool has_read_to_stream_ends(void) {
    for (int number = 0; number < shared->slot_count; number++) {
        if (shared->slots[number].read.position < stream_ends[number])
            return false;
    }
    return true;
}

void stored_texts_reclaim(void) {
    if (!has_retired && clock_coarse() >= retire_at) {
        retire_at = clock_coarse() + RETIRE_EVERY;
        has_retired = text_store_retire();
        for (int number = 0; has_retired && number < shared->slot_count; number++)
            stream_ends[number] = pg_atomic_read_u64(&shared->slots[number].written);
    }
    if (has_retired && has_read_to_stream_ends() && text_store_free_retired(free_handle))
        has_retired = false;
}
