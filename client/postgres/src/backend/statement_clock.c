#include "postgres.h"

#include "access/xact.h"
#include "datatype/timestamp.h"

#include "clock.h"
#include "statement_clock.h"

// A smaller change of the wall clock cannot be told from the lag of the coarse clock.
#define MIN_CLOCK_STEP (50 * MILLISECOND)

// When the message of the last span arrived, and when that span ended; 0 if it was discarded.
static HOT_DATA TimestampTz last_arrival;
static HOT_DATA int64 last_end;
// The start of a span that continues into the next message, or 0.
static HOT_DATA int64 continued_start;
// The wall clock less the monotonic one, and when that was last measured.
static HOT_DATA int64 last_offset, offset_checked_at;
// The process's running totals at the start of the span.
static HOT_DATA Usage usage_at_start;

static int64 to_unix_ns(TimestampTz time) {
    int64 epoch = (int64)(POSTGRES_EPOCH_JDATE - UNIX_EPOCH_JDATE) * USECS_PER_DAY;
    return (time + epoch) * 1000;
}

// The server notes a message's arrival by the wall clock alone, so setting that clock would distort
// a span. A step since the last check came either before this span or during it, which cannot be
// told apart, so the shorter of the two durations is returned.
static pg_noinline int64 remove_clock_step(int64 elapsed, int64 now) {
    int64 offset = now - clock_coarse();
    int64 step = offset - last_offset;
    last_offset = offset;
    offset_checked_at = now;
    if (unlikely(step > MIN_CLOCK_STEP || step < -MIN_CLOCK_STEP)) {
        int64 corrected = elapsed - step;
        if (elapsed < 0 || (corrected > -MIN_CLOCK_STEP && corrected < elapsed))
            elapsed = corrected;
    }
    return elapsed;
}

bool statement_clock_in_new_message(void) {
    return GetCurrentStatementStartTimestamp() != last_arrival;
}

static void begin_span(TimestampTz arrival, int64 now) {
    last_arrival = arrival;
    last_end = now;
    continued_start = 0;
}

static int64 span_start(TimestampTz arrival) {
    if (continued_start != 0)
        return continued_start;
    return arrival == last_arrival && last_end != 0 ? last_end : to_unix_ns(arrival);
}

void statement_clock_keep_running(void) {
    TimestampTz arrival = GetCurrentStatementStartTimestamp();
    last_end = span_start(arrival);
    last_arrival = arrival;
    continued_start = 0;
}

void statement_clock_continue(void) {
    statement_clock_keep_running();
    continued_start = last_end;
}

void statement_clock_charge(Event *event) {
    TimestampTz arrival = GetCurrentStatementStartTimestamp();
    int64 now = clock_wall();
    int64 elapsed = now - span_start(arrival);
    // The unsigned comparison is true after a step in either direction, and after an idle time.
    if (unlikely((uint64)(now - offset_checked_at) > MIN_CLOCK_STEP / 2))
        elapsed = remove_clock_step(elapsed, now);
    event->cost.ns += Max(elapsed, 0);
    usage_charge(&usage_at_start, &event->cost);
    event->end = now;
    begin_span(arrival, now);
}

void statement_clock_stop(void) {
    last_end = 0;
}

pg_noinline HOT_PATH void statement_clock_skip(void) {
    // The first call comes when the connection becomes ready, before any span is charged.
    if (unlikely(last_offset == 0))
        last_offset = clock_wall() - clock_coarse();
    usage_skip(&usage_at_start);
    begin_span(GetCurrentStatementStartTimestamp(), 0);
}
