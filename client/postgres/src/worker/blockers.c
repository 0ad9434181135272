#include "postgres.h"

#include "storage/lock.h"
#include "storage/proc.h"
#include "utils/memutils.h"

#include "blockers.h"
#include "shared.h"

// Those that block a request for one mode of a lock. A waiter may be among them itself.
typedef struct Conflicts {
    const PGPROC *leaders[MAX_BLOCKERS + 1];
    int count;
} Conflicts;

// For each slot. An entry is stale unless it has the number of the last update.
static Blocking *blockings;
static struct Updates {
    uint64 blocking; // the last that wrote its Blocking
    uint64 queue;    // the last that found it in a queue
} * updated;
static uint64 update = 1;
static int startup_pid;

void blockers_start(void) {
    blockings = MemoryContextAlloc(TopMemoryContext, shared->slot_count * sizeof *blockings);
    updated = MemoryContextAllocZero(TopMemoryContext, shared->slot_count * sizeof *updated);
}

const Blocking *blockers_of(int number) {
    return updated[number].blocking == update ? &blockings[number] : NULL;
}

int blockers_startup_pid(void) {
    return startup_pid;
}

// NULL for a prepared transaction or an auxiliary process.
static Blocking *blocking_of(const PGPROC *process) {
    ptrdiff_t number = process - ProcGlobal->allProcs;
    if (number >= shared->slot_count)
        return NULL;
    if (updated[number].blocking != update) {
        updated[number].blocking = update;
        blockings[number] = (Blocking){0};
    }
    return &blockings[number];
}

// Enters a process that holds or wants these modes under each mode that conflicts with them.
static void add_conflicts(Conflicts by_mode[], LockMethod method, const PGPROC *leader,
                          LOCKMASK modes) {
    for (int mode = 1; mode <= method->numLockModes; mode++) {
        Conflicts *conflicts = &by_mode[mode];
        if (!(method->conflictTab[mode] & modes) || conflicts->count > MAX_BLOCKERS)
            continue;
        int at = 0;
        while (at < conflicts->count && conflicts->leaders[at] != leader)
            at++;
        conflicts->leaders[at] = leader;
        conflicts->count = Max(conflicts->count, at + 1);
    }
}

static void add_blocker(Blocking *waiter, const PGPROC *blocker) {
    for (int i = 0; i < waiter->count; i++) {
        if (waiter->blockers[i] == (uint32)blocker->pid)
            return;
    }
    if (waiter->count == MAX_BLOCKERS)
        return;
    waiter->blockers[waiter->count++] = blocker->pid;
    Blocking *blocking = blocking_of(blocker);
    if (blocking)
        blocking->blocks_others = true;
    else if (blocker->pid != 0)
        startup_pid = blocker->pid;
}

static void add_holder(Conflicts by_mode[], LockMethod method, const PROCLOCK *holder) {
    add_conflicts(by_mode, method, holder->groupLeader, holder->holdMask);
}

// Call it in the order of the queue, after all holders have been added.
static void add_waiter(Conflicts by_mode[], LockMethod method, PGPROC *process) {
    const PGPROC *leader = process->lockGroupLeader ? process->lockGroupLeader : process;
    if (process - ProcGlobal->allProcs < shared->slot_count)
        updated[process - ProcGlobal->allProcs].queue = update;
    Blocking *waiter = blocking_of(leader);
    if (waiter) {
        const Conflicts *conflicts = &by_mode[process->waitLockMode];
        for (int i = 0; i < conflicts->count; i++) {
            if (conflicts->leaders[i] != leader)
                add_blocker(waiter, conflicts->leaders[i]);
        }
        TimestampTz since = pg_atomic_read_u64(&process->waitStart);
        if (waiter->since == 0 || (since != 0 && since < waiter->since))
            waiter->since = since;
    }
    add_conflicts(by_mode, method, leader, LOCKBIT_ON(process->waitLockMode));
}

// The lock's partition must be held.
static void read_lock(LOCK *lock) {
    LockMethod method = GetLocksMethodTable(lock);
    Conflicts by_mode[MAX_LOCKMODES] = {0};
#if PG_VERSION_NUM >= 160000
    dlist_iter iter;
    dlist_foreach (iter, &lock->procLocks)
        add_holder(by_mode, method, dlist_container(PROCLOCK, lockLink, iter.cur));
    dclist_foreach (iter, &lock->waitProcs)
        add_waiter(by_mode, method, dlist_container(PGPROC, links, iter.cur));
#else
    for (SHM_QUEUE *link = lock->procLocks.next; link != &lock->procLocks; link = link->next)
        add_holder(by_mode, method, (PROCLOCK *)((char *)link - offsetof(PROCLOCK, lockLink)));
    SHM_QUEUE *queue = &lock->waitProcs.links;
    for (SHM_QUEUE *link = queue->next; link != queue; link = link->next)
        add_waiter(by_mode, method, (PGPROC *)((char *)link - offsetof(PGPROC, links)));
#endif
}

static LOCK *awaited_lock(const PGPROC *process) {
    pg_read_barrier();
    LOCK *lock = *(LOCK *const volatile *)&process->waitLock;
    pg_read_barrier();
    return lock;
}

// The lock may have been freed and reused by the time its partition is held. Its memory is still
// part of the lock table, so its tag can be read, and shows that.
static void read_awaited_lock(const PGPROC *process, LOCK *lock) {
    LOCKTAG tag = lock->tag;
    LWLock *partition = LockHashPartitionLock(LockTagHashCode(&tag));
    LWLockAcquire(partition, LW_SHARED);
    if (memcmp(&lock->tag, &tag, sizeof tag) == 0 && awaited_lock(process) == lock &&
        memcmp(&lock->tag, &tag, sizeof tag) == 0)
        read_lock(lock);
    LWLockRelease(partition);
}

void blockers_update(void) {
    update++;
    startup_pid = 0;
    for (int number = 0; number < shared->slot_count; number++) {
        const PGPROC *process = &ProcGlobal->allProcs[number];
        LOCK *lock = awaited_lock(process);
        if (lock && updated[number].queue != update)
            read_awaited_lock(process, lock);
    }
}
