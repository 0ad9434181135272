#include "postgres.h"

#include "miscadmin.h"
#include "storage/ipc.h"
#include "storage/lwlock.h"
#include "storage/shmem.h"

#include "inlining.h"
#include "settings.h"
#include "shared.h"
#include "text_store.h"

Shared *shared;
HOT_DATA char *shared_blocks;

static shmem_request_hook_type next_request;
static shmem_startup_hook_type next_startup;

// Events that a crash destroyed. The postmaster carries the count over to the new shared memory.
static uint64 lost_in_crash;

typedef struct Layout {
    uint32 pool_size;
    Size slots, links, blocks, running_texts, texts, size;
} Layout;

static Layout layout(void) {
    Layout at = {.pool_size = settings.buffer_kb / (BLOCK_SIZE / 1024)};
    Size blocks = add_size(at.pool_size, MaxBackends);
    at.slots = CACHELINEALIGN(sizeof(Shared));
    at.links = add_size(at.slots, mul_size(MaxBackends, sizeof(Slot)));
    at.blocks = CACHELINEALIGN(add_size(at.links, mul_size(blocks, sizeof(uint32))));
    at.running_texts = add_size(at.blocks, mul_size(blocks, BLOCK_SIZE));
    at.texts = add_size(at.running_texts, mul_size(MaxBackends, shared_running_text_size()));
    at.size = add_size(at.texts, text_store_size());
    return at;
}

static void request(void) {
    if (next_request)
        next_request();
    RequestAddinShmemSpace(layout().size);
}

// Runs in the postmaster once its children are gone. After a crash the memory may hold anything,
// so this follows no pointer in it, and keeps only a count.
static void count_unsent(int code pg_attribute_unused(), Datum arg pg_attribute_unused()) {
    Slot *slots = (Slot *)((char *)shared + layout().slots);
    uint64 events = shared->lost_in_crash;
    for (int i = 0; i < MaxBackends; i++)
        events += pg_atomic_read_u64(&slots[i].events);
    lost_in_crash = events > shared->accounted_events ? events - shared->accounted_events : 0;
}

static void initialise(Layout at) {
    char *base = (char *)shared;
    // The blocks and the texts stay untouched, so they take no memory until they are used.
    memset(base, 0, at.blocks);
    shared->slots = (Slot *)(base + at.slots);
    shared->slot_count = MaxBackends;
    shared->links = (uint32 *)(base + at.links);
    shared->running_texts = base + at.running_texts;
    shared->pool_size = at.pool_size;
    shared->unreported_losses = shared->lost_in_crash = lost_in_crash;

    for (int i = 0; i < MaxBackends; i++) {
        Slot *slot = &shared->slots[i];
        pg_atomic_init_u64(&slot->written, 0);
        pg_atomic_init_u64(&slot->events, 0);
        pg_atomic_init_u64(&slot->dropped, 0);
        pg_atomic_init_u32(&slot->connection.version, 0);
        pg_atomic_init_u32(&slot->running.version, 0);
        slot->last_block = slot->read.block = i;
    }
    for (uint32 block = MaxBackends; block < MaxBackends + at.pool_size; block++)
        shared->links[block] = block + 1;
    pg_atomic_init_u64(&shared->free_list, MaxBackends);
    pg_atomic_init_u32(&shared->free_count, at.pool_size);
    pg_atomic_init_u32(&shared->wake_on, 0);
}

static void startup(void) {
    if (next_startup)
        next_startup();
    bool found;
    LWLockAcquire(AddinShmemInitLock, LW_EXCLUSIVE);
    shared = ShmemInitStruct("cmdstat", layout().size, &found);
    if (!found)
        initialise(layout());
    shared_blocks = (char *)shared + layout().blocks;
    text_store_attach((char *)shared + layout().texts, !found);
    LWLockRelease(AddinShmemInitLock);
    if (!IsUnderPostmaster)
        on_shmem_exit(count_unsent, 0);
}

void shared_install(void) {
    next_request = shmem_request_hook;
    shmem_request_hook = request;
    next_startup = shmem_startup_hook;
    shmem_startup_hook = startup;
}

void shared_wake_worker(uint32 reason) {
    if (!(pg_atomic_read_u32(&shared->wake_on) & reason))
        return;
    Latch *worker = shared->worker;
    if (pg_atomic_exchange_u32(&shared->wake_on, 0) && worker)
        SetLatch(worker);
}
