#include "postgres.h"

#include "access/xact.h"
#include "parser/parser.h"
#include "tcop/pquery.h"
#include "tcop/tcopprot.h"
#include "utils/backend_status.h"
#include "utils/guc.h"
#include "utils/snapmgr.h"

#include "late_sync.h"
#include "message.h"
#include "nesting.h"
#include "parameters.h"
#include "parse_cost.h"
#include "pending.h"
#include "plans.h"
#include "prepared.h"
#include "report.h"
#include "running.h"
#include "settings.h"
#include "sql.h"
#include "statement_clock.h"
#include "text_buffer.h"
#include "top.h"

HOT_DATA bool top_has_client;

// What is known of the statement so far. Its cost may include an earlier Parse and Bind.
static HOT_DATA Event event;
static TextBuffer own_text, own_parameters;
static HOT_DATA bool uses_own_buffers;

// What has happened since the last reply that ended a span of the statement clock.
static HOT_DATA struct Progress {
    bool analysed, running, published;
    bool labelled; // by the Bind that came just before
    Portal portal;
    Prepared *prepared; // that an Execute message runs, if its text is stored
    uint64 rows_sent;
} progress;

// What lasts until the server is next ready for a query.
static HOT_DATA struct Batch {
    Quoting quoting; // a simple query is parsed as a whole, before any of its statements runs
    bool commit_has_no_statement; // the last statement was reported early, at a Flush
} batch;

static bool tracked(void) {
    return likely(settings.track != TRACK_NONE);
}

static void charge_span(Event *charged) {
    if (tracked())
        statement_clock_charge(charged);
    else
        statement_clock_skip();
}

static pg_noinline void charge_late_commit(Event *last) {
    uint64 before = last->cost.ns;
    charge_span(last);
    last->cost.ns = before + late_sync_commit_ns();
}

static void charge_commit(Event *last) {
    if (unlikely(late_sync_is_expected))
        charge_late_commit(last);
    else
        charge_span(last);
}

void top_textless_work(void) {
    if (pending_last())
        late_sync_commit_begins();
    else
        report_update_labels_without_catalogs();
}

static pg_noinline void trim_own_buffers(void) {
    text_buffer_trim(&own_text);
    text_buffer_trim(&own_parameters);
    uses_own_buffers = false;
}

static void reset_event(void) {
    event_clear(IN_REGISTER(&event));
    progress = (struct Progress){0};
    if (unlikely(uses_own_buffers))
        trim_own_buffers();
}

void top_analysed(const Query *query) {
    pending_flush();
    report_update_labels();
    if (message.consumed == 0)
        batch.quoting = report_quoting();
    progress.analysed = true;
    message_set_end(query->stmt_len > 0 ? Max(query->stmt_location, 0) + query->stmt_len : 0);
    top_set_query_id(query->queryId);
}

bool top_is_between_statements(void) {
    return !(progress.analysed | progress.running);
}

// A Bind starts the executor of a SELECT, and the Execute runs it. So `is_start` tells which way
// each branch usually goes.
static pg_attribute_always_inline void enter_portal(Portal portal, bool is_start) {
    const char *text = is_start ? message_text() : message_text_in_first_hook();
    if (likely(top_is_between_statements())) {
        pending_flush();
        if (__builtin_expect(!progress.labelled, is_start))
            report_update_labels();
        // A portal is not active yet when a Bind starts its executor.
        if (likely(portal) && __builtin_expect(portal->status != PORTAL_ACTIVE, is_start))
            prepared_prefetch(portal);
        else if (likely(portal && portal->prepStmtName) && likely(text) && tracked())
            progress.prepared = prepared_of_portal(portal);
    }
    progress.running = true;
    progress.portal = portal;
}

void top_starts(Portal portal) {
    enter_portal(portal, true);
}

void top_runs(Portal portal) {
    enter_portal(portal, false);
}

void top_set_query_id(uint64 query_id) {
    if (query_id != 0)
        event.query_id = query_id;
}

static void set_text(Text text, TextId id) {
    event.text = text;
    event.text_id = id;
}

// Gives the event a copy of the two, joined. If memory has run out, it keeps the text that it has.
static pg_noinline void copy_text(Text text, Text comments) {
    uses_own_buffers = true;
    char *copy = text_buffer_reserve(&own_text, text.len + comments.len);
    if (!copy)
        return;
    memcpy(copy, text.ptr, text.len);
    if (comments.len > 0)
        memcpy(copy + text.len, comments.ptr, comments.len);
    set_text((Text){copy, text.len + comments.len}, 0);
}

void top_executes(Text query, TextId id) {
    Text comments = message_text() ? message_statement_comments() : (Text){0};
    if (id != 0 && comments.len == 0)
        set_text(query, id);
    else if (query.len > 0)
        copy_text(query, comments);
}

void top_forget_text(TextId id) {
    if (progress.prepared && progress.prepared->text_id == id)
        progress.prepared = NULL;
    if (event.text_id == id) {
        Text text = event.text;
        set_text((Text){0}, 0);
        copy_text(text, (Text){0});
    }
}

static bool publishes(void) {
    return likely(settings.running_text_kb > 0) && tracked();
}

static pg_noinline HOT_PATH void publish_from_message(void) {
    const Statement *statement = message_statement();
    running_publish(statement->text, statement->comments);
}

static pg_noinline void publish_own_text(void) {
    if (event.text_id != 0)
        running_publish_stored(event.text, event.text_id);
    else
        running_publish(event.text, (Text){0});
}

void top_publish(void) {
    if (unlikely(progress.published) || !publishes() || unlikely(!message.text))
        return;
    progress.published = true;
    if (unlikely(event.text.ptr))
        publish_own_text();
    else if (likely(progress.prepared))
        running_publish_stored(progress.prepared->text, progress.prepared->text_id);
    else
        publish_from_message();
}

void top_runs_plan(const PlannedStmt *plan) {
    top_publish();
    // A plan that a rule has added cannot set the command tag, and is not the statement's own.
    if (likely(settings.track_plans) && tracked() && likely(plan->canSetTag)) {
        static HOT_DATA TopPlan uncached;
        // A utility statement, such as CREATE TABLE AS, plans its query anew at each run.
        bool is_cached = likely(progress.prepared) && likely(!nesting.utility);
        TopPlan *found = is_cached ? prepared_plan(progress.prepared, ActivePortal) : NULL;
        if (unlikely(!found)) {
            uncached.id = 0;
            found = &uncached;
        }
        plans_find_top(plan, found);
        event.shape = found->shape;
        event.plan_id = found->id;
    }
    if (likely(progress.published))
        running_describe(event.query_id, event.plan_id);
}

pg_noinline void top_set_parameters(ParamListInfo parameters) {
    if (!parameters || !settings.track_parameters || !tracked() || log_parameter_max_length == 0)
        return;
    // The buffer is about to be reused, and a cancel may come before it is filled.
    uses_own_buffers = true;
    event.parameters = text_of("");
    event.parameters = parameters_format(parameters, &own_parameters);
}

void top_set_rows(uint64 rows) {
    event.rows = rows;
}

void top_count(Counter counter, uint64 amount) {
    cost_count(&event.cost, counter, amount);
}

WARM_PATH void top_parsed(void) {
    pending_flush();
    charge_span(&event);
    if (tracked() && message_text())
        parse_cost_keep(text_of(message.text), &event.cost);
    reset_event();
}

static pg_noinline HOT_PATH void charge_current_span(void) {
    charge_span(&event);
}

static void continue_or_charge_span(bool more_has_arrived) {
    if (likely(more_has_arrived) && tracked())
        statement_clock_continue();
    else
        charge_current_span();
}

void top_described(bool more_has_arrived) {
    continue_or_charge_span(more_has_arrived);
}

void top_bound(bool more_has_arrived) {
    pending_flush();
    continue_or_charge_span(more_has_arrived);
    progress = (struct Progress){.labelled = progress.running};
    if (unlikely(parse_cost_count > 0) && message_text())
        parse_cost_charge(message.text, &event.cost);
}

void top_sent_row(void) {
    progress.rows_sent++;
    progress.portal = ActivePortal;
}

static pg_noinline HOT_PATH void take_text_from_message(void) {
    const Statement *statement = message_statement();
    event.text = statement->text;
    if (unlikely(statement->comments.len > 0))
        copy_text(statement->text, statement->comments);
}

// Ends the span, unless it is to keep running, and joins the event to the earlier parts of a
// suspended portal.
static void finish_event(bool keep_running) {
    pending_flush();
    if (likely(keep_running))
        statement_clock_keep_running();
    else
        charge_current_span();
    if (unlikely(!event.text.ptr))
        take_text_from_message();
    uint64 rows = event.rows;
    event.rows = progress.rows_sent;
    if (unlikely(progress.analysed) || !pending_resume(progress.portal, message.text, &event))
        event.rows = Max(rows, progress.rows_sent);
}

pg_noinline void top_suspended(bool sync_is_next) {
    if (message_text()) {
        finish_event(false);
        late_sync_expect(!sync_is_next);
        if (tracked())
            pending_suspend(progress.portal, &event);
    }
    reset_event();
}

static pg_noinline HOT_PATH void complete_simple_query(void) {
    if (likely(!event.text.ptr))
        event.quoting = batch.quoting;
    finish_event(false);
    if (unlikely(message_pass_statement()))
        running_withdraw();
    if (tracked())
        report_event(&event);
}

static pg_noinline void complete_without_commit(void) {
    finish_event(false);
    if (tracked())
        report_event(&event);
}

static void complete_execute(bool sync_is_next) {
    if (likely(progress.prepared) && likely(!event.text.ptr))
        set_text(progress.prepared->text, progress.prepared->text_id);
    if (!tracked() || unlikely(!IsTransactionState())) {
        complete_without_commit();
        return;
    }
    finish_event(likely(sync_is_next) && likely(!IsTransactionBlock()));
    late_sync_expect(!sync_is_next);
    pending_hold(IN_REGISTER(&event));
}

void top_completed(uint64 rows, bool sync_is_next) {
    if (unlikely(!message_text()))
        return;
    event.rows = Max(event.rows, rows);
    // Only a simple query analyses and completes a statement in one message.
    if (unlikely(progress.analysed))
        complete_simple_query();
    else
        complete_execute(sync_is_next);
    reset_event();
}

COLD_PATH void top_was_empty(void) {
    pending_flush();
    statement_clock_skip();
    reset_event();
}

// Whether a message has parsed, although no hook has seen its current statement. The server takes
// a snapshot only after the whole text has parsed. In a failed transaction the snapshot is old.
static bool has_parsed(void) {
    return message.consumed > 0 || (ActiveSnapshotSet() && !IsAbortedTransactionBlockState());
}

// Finds the end of a statement that has yet to be analysed. Returns false if there is none.
static bool find_statement_end(void) {
    bool backslash_escapes =
        message.consumed > 0 ? batch.quoting == QUOTING_BACKSLASH : !standard_conforming_strings;
    Text first = sql_first_statement(message_rest(), backslash_escapes);
    message_set_end(text_end(first) - message.text);
    return first.len > 0;
}

COLD_PATH void top_publish_early(void) {
    if (!publishes() || running_is_current() || !(message.text || debug_query_string) ||
        !message_text())
        return;
    if (!top_is_between_statements()) {
        top_publish();
    } else if (has_parsed()) {
        if (!pending_last())
            report_update_labels_without_catalogs();
        if (find_statement_end())
            publish_from_message();
        message_set_end(0);
    }
}

// For a statement that failed before any hook saw it. Only a text that has parsed may be sent. The
// SQLSTATE seldom shows that, since the parser raises many codes.
static void take_text_of_early_failure(int sqlstate) {
    set_text((Text){0}, 0);
    if (!has_parsed() && sqlstate != ERRCODE_IN_FAILED_SQL_TRANSACTION)
        set_text(sql_verb(message_rest()), 0);
    else if (!find_statement_end())
        set_text(text_of(""), 0);
}

// Whether the message that failed was a fast-path call. Without track_activities the status does
// not show that. But such a call takes a snapshot at once, unless the transaction has failed.
static bool is_fast_path_call(int sqlstate) {
    if (pgstat_track_activities)
        return MyBEEntry->st_state == STATE_FASTPATH;
    return IsAbortedTransactionBlockState() ? sqlstate == ERRCODE_IN_FAILED_SQL_TRANSACTION
                                            : ActiveSnapshotSet();
}

// The error came outside any text: from the commit at a Sync, from a message that was refused
// at once, from a fast-path call, or while the connection was idle.
static void failed_without_text(int sqlstate, bool fatal) {
    Event *last = pending_last();
    bool refused = statement_clock_in_new_message();
    if (last && !refused) {
        charge_commit(last);
        last->sqlstate = sqlstate;
    }
    pending_flush();
    if (refused && is_fast_path_call(sqlstate))
        return;
    report_update_labels_without_catalogs();
    if (tracked() && (refused || (!last && !fatal && batch.commit_has_no_statement))) {
        event = (Event){.text = text_of(refused ? "?" : "COMMIT"), .sqlstate = sqlstate};
        statement_clock_charge(&event);
        // When the Sync came is not known.
        if (!refused)
            event.cost.ns = 0;
        report_event(&event);
    }
}

COLD_PATH void top_failed(int sqlstate, bool fatal) {
    if (message_text()) {
        if (top_is_between_statements()) {
            pending_flush();
            report_update_labels_without_catalogs();
            take_text_of_early_failure(sqlstate);
        }
        event.sqlstate = sqlstate;
        finish_event(false);
        if (tracked() && event.text.len > 0) {
            top_publish();
            report_event(&event);
        }
    } else {
        failed_without_text(sqlstate, fatal);
    }
    message_abandon();
    batch = (struct Batch){0};
    reset_event();
}

void top_ready(bool in_transaction) {
    Event *last = pending_last();
    if (likely(last) && likely(!in_transaction)) {
        charge_commit(last);
        statement_clock_stop();
    } else {
        statement_clock_skip();
    }
    pending_flush();
    late_sync_expect(false);
    batch = (struct Batch){0};
    // In a transaction, a portal that was just bound can still be run.
    if (unlikely(event.cost.ns != 0) && !in_transaction)
        reset_event();
    report_update_visibility();
}

pg_noinline void top_flushed(void) {
    batch.commit_has_no_statement |= pending_last() && !IsTransactionBlock();
    pending_flush();
}
