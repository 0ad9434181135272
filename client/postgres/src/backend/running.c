#include "postgres.h"

#include "access/xact.h"

#include "report.h"
#include "running.h"
#include "sql.h"
#include "stream.h"
#include "text_store.h"

// Where this process publishes its text, once it has done so.
static HOT_DATA char *copy;

// The version has one writer, and so needs no locked instruction.
static void advance_version(Running *running) {
    pg_write_barrier();
    pg_atomic_write_u32(&running->version, pg_atomic_read_u32(&running->version) + 1);
    pg_write_barrier();
}

static Running *begin_statement(void) {
    TimestampTz arrival = GetCurrentStatementStartTimestamp();
    Running *running = &my_slot->running;
    advance_version(running);
    running->arrival = arrival;
    running->query_id = running->plan_id = 0;
    return running;
}

void running_prefetch(void) {
    __builtin_prefetch(my_slot, 1);
    __builtin_prefetch(copy, 1);
}

static void copy_text(Running *running, Text text, Text comments) {
    if (unlikely(!copy))
        copy = shared_running_text(my_slot);
    size_t room = Min(shared_running_text_size(), MAX_STORED_TEXT), len = Min(text.len, room);
    // The worker reads every text as with standard_conforming_strings on.
    if (unlikely(!report_quoting_is_standard()))
        len = sql_before_escaped_quote((Text){text.ptr, len}).len;
    memcpy(copy, text.ptr, len);
    running->cut = len < text.len;
    if (unlikely(comments.len > 0) && !running->cut && len + comments.len <= room) {
        memcpy(copy + len, comments.ptr, comments.len);
        len += comments.len;
    }
    running->text_id = 0;
    running->text_len = len;
}

pg_noinline HOT_PATH void running_publish(Text text, Text comments) {
    // The statement's event will carry the same text.
    __builtin_prefetch(stream_at(stream_end(my_slot)), 1);
    Running *running = begin_statement();
    copy_text(running, text, comments);
    advance_version(running);
}

void running_publish_stored(Text text, TextId id) {
    if (unlikely(!report_quoting_is_standard())) {
        running_publish(text, (Text){0});
        return;
    }
    Running *running = begin_statement();
    running->text_id = id;
    running->cut = false;
    advance_version(running);
}

void running_describe(uint64 query_id, TextId plan_id) {
    my_slot->running.query_id = query_id;
    my_slot->running.plan_id = plan_id;
}

bool running_is_current(void) {
    return my_slot->running.arrival == GetCurrentStatementStartTimestamp();
}

pg_noinline void running_withdraw(void) {
    if (!my_slot)
        return;
    Running *running = begin_statement();
    running->arrival = running->text_id = 0;
    advance_version(running);
}

void running_forget_text(TextId id, Text text) {
    if (!my_slot || my_slot->running.text_id != id)
        return;
    advance_version(&my_slot->running);
    copy_text(&my_slot->running, text, (Text){0});
    advance_version(&my_slot->running);
}

void running_forget_plan(TextId id) {
    if (my_slot->running.plan_id == id)
        my_slot->running.plan_id = 0;
}
