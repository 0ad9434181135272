#include "postgres.h"

#include "cost.h"

#if PG_VERSION_NUM < 170000
#define shared_blk_read_time blk_read_time
#define shared_blk_write_time blk_write_time
#endif

void cost_add(EventCost *cost, const EventCost *more) {
    cost->ns += more->ns;
    for_each_counter (counter, more->in_use)
        cost_count(cost, counter, more->counters[counter]);
}

static int64 other_blocks(void) {
    const BufferUsage *now = &pgBufferUsage;
    return now->shared_blks_read + now->shared_blks_dirtied + now->shared_blks_written +
           now->local_blks_hit + now->local_blks_read + now->local_blks_dirtied +
           now->local_blks_written + now->temp_blks_read + now->temp_blks_written;
}

static pg_noinline void mark_buffers(Usage *usage) {
    usage->other_blocks = other_blocks();
    usage->buffers = pgBufferUsage;
}

void usage_mark(Usage *usage) {
    usage->shared_hits = pgBufferUsage.shared_blks_hit;
    usage->wal_bytes = pgWalUsage.wal_bytes;
    usage->other_blocks = other_blocks();
    usage->buffers = pgBufferUsage;
}

#define BLOCKS(field) (pgBufferUsage.field - since->buffers.field)
#define MICROS(field)                                                                              \
    (INSTR_TIME_GET_MICROSEC(pgBufferUsage.field) - INSTR_TIME_GET_MICROSEC(since->buffers.field))

static pg_noinline void charge_buffers(Usage *since, EventCost *cost) {
    cost_count(cost, SHARED_BLKS_READ, BLOCKS(shared_blks_read));
    cost_count(cost, SHARED_BLKS_DIRTIED, BLOCKS(shared_blks_dirtied));
    cost_count(cost, SHARED_BLKS_WRITTEN, BLOCKS(shared_blks_written));
    cost_count(cost, LOCAL_BLKS_HIT, BLOCKS(local_blks_hit));
    cost_count(cost, LOCAL_BLKS_READ, BLOCKS(local_blks_read));
    cost_count(cost, LOCAL_BLKS_DIRTIED, BLOCKS(local_blks_dirtied));
    cost_count(cost, LOCAL_BLKS_WRITTEN, BLOCKS(local_blks_written));
    cost_count(cost, TEMP_BLKS_READ, BLOCKS(temp_blks_read));
    cost_count(cost, TEMP_BLKS_WRITTEN, BLOCKS(temp_blks_written));
    cost_count(cost, SHARED_BLK_READ_US, MICROS(shared_blk_read_time));
    cost_count(cost, SHARED_BLK_WRITE_US, MICROS(shared_blk_write_time));
#if PG_VERSION_NUM >= 170000
    cost_count(cost, LOCAL_BLK_READ_US, MICROS(local_blk_read_time));
    cost_count(cost, LOCAL_BLK_WRITE_US, MICROS(local_blk_write_time));
#endif
    cost_count(cost, TEMP_BLK_READ_US, MICROS(temp_blk_read_time));
    cost_count(cost, TEMP_BLK_WRITE_US, MICROS(temp_blk_write_time));
    mark_buffers(since);
}

void usage_charge(Usage *since, EventCost *cost) {
    cost_count(cost, SHARED_BLKS_HIT, pgBufferUsage.shared_blks_hit - since->shared_hits);
    cost_count(cost, WAL_BYTES, pgWalUsage.wal_bytes - since->wal_bytes);
    since->shared_hits = pgBufferUsage.shared_blks_hit;
    since->wal_bytes = pgWalUsage.wal_bytes;
    if (unlikely(other_blocks() != since->other_blocks))
        charge_buffers(since, cost);
}

void usage_skip(Usage *since) {
    since->shared_hits = pgBufferUsage.shared_blks_hit;
    since->wal_bytes = pgWalUsage.wal_bytes;
    if (unlikely(other_blocks() != since->other_blocks))
        mark_buffers(since);
}
