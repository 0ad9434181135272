#include "postgres.h"

#include "access/xact.h"
#include "utils/memutils.h"

#include "clock.h"
#include "inlining.h"
#include "late_sync.h"
#include "message.h"

HOT_DATA bool late_sync_is_expected;
// On the monotonic clock; 0 until the first hook.
static int64 commit_start;

static void on_transaction_event(XactEvent event, void *arg pg_attribute_unused()) {
    if (event == XACT_EVENT_PRE_COMMIT && late_sync_is_expected)
        message_text();
}

// A connection whose Syncs all come in time is spared the callback. Registering it allocates three
// pointers, and must not raise an error, so such a chunk is first put on the context's free list.
static pg_noinline void watch_commit(void) {
    static bool is_registered;
    commit_start = 0;
    if (is_registered)
        return;
    void *chunk =
        MemoryContextAllocExtended(TopMemoryContext, 3 * sizeof(void *), MCXT_ALLOC_NO_OOM);
    if (chunk) {
        pfree(chunk);
        RegisterXactCallback(on_transaction_event, NULL);
        is_registered = true;
    }
}

void late_sync_expect(bool is_expected) {
    late_sync_is_expected = is_expected;
    if (unlikely(is_expected))
        watch_commit();
}

void late_sync_commit_begins(void) {
    commit_start = clock_monotonic();
}

int64 late_sync_commit_ns(void) {
    return commit_start ? (clock_monotonic() - commit_start) / 1000 * 1000 : 0;
}
