#include "postgres.h"

#include "access/xact.h"
#include "datatype/timestamp.h"

#include "clock.h"
#include "lap.h"

// More than the coarse clock can be behind.
#define LEAST_STEP (50 * MILLISECOND)

static TimestampTz message;
static int64 last_end;
// The wall clock less the monotonic one, and when that was last looked at.
static int64 last_offset, offset_at;
// The running totals at the last lap, negated.
static Spent usage;

static int64 wall_of(TimestampTz time) {
    int64 epoch = (int64)(POSTGRES_EPOCH_JDATE - UNIX_EPOCH_JDATE) * USECS_PER_DAY;
    return (time + epoch) * 1000;
}

// The server notes a message's arrival by the wall clock alone. If that clock was set since the
// last lap, it was either before this lap or during it; the shorter possible reading is taken.
static pg_noinline int64 without_step(int64 elapsed, int64 now) {
    int64 offset = now - clock_coarse();
    int64 step = offset - last_offset;
    last_offset = offset;
    offset_at = now;
    if (unlikely(step > LEAST_STEP || step < -LEAST_STEP)) {
        int64 corrected = elapsed - step;
        if (elapsed < 0 || (corrected > -LEAST_STEP && corrected < elapsed))
            elapsed = corrected;
    }
    return elapsed;
}

bool lap_in_new_message(void) {
    return GetCurrentStatementStartTimestamp() != message;
}

static void begin_next(TimestampTz in_message, int64 now) {
    message = in_message;
    last_end = now;
    usage = (Spent){0};
    cost_add_usage(&usage, -1);
}

static int64 start_of_lap(TimestampTz in_message) {
    return in_message == message && last_end != 0 ? last_end : wall_of(in_message);
}

void lap_extend(void) {
    TimestampTz in_message = GetCurrentStatementStartTimestamp();
    last_end = start_of_lap(in_message);
    message = in_message;
}

void lap_end(Event *event) {
    TimestampTz in_message = GetCurrentStatementStartTimestamp();
    int64 now = clock_wall();
    int64 elapsed = now - start_of_lap(in_message);
    // A step either way takes the clock out of this range.
    if (unlikely((uint64)(now - offset_at) > LEAST_STEP / 2))
        elapsed = without_step(elapsed, now);
    Spent lap = usage;
    lap.ns = Max(elapsed, 0);
    cost_add_usage(&lap, 1);
    cost_add(&event->cost, &lap);
    event->end = now;
    begin_next(in_message, now);
}

void lap_stop(void) {
    last_end = 0;
}

void lap_skip(void) {
    // When the connection is first ready, which is before any lap.
    if (unlikely(last_offset == 0))
        last_offset = clock_wall() - clock_coarse();
    begin_next(GetCurrentStatementStartTimestamp(), 0);
}
