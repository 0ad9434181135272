#include "postgres.h"

#include "access/xact.h"
#include "common/hashfn.h"
#include "parser/parser.h"
#include "parser/scansup.h"
#include "tcop/pquery.h"
#include "tcop/tcopprot.h"
#include "utils/guc.h"
#include "utils/snapmgr.h"

#include "room.h"
#include "lap.h"
#include "pending.h"
#include "report.h"
#include "settings.h"
#include "sql.h"
#include "top.h"

bool top_has_client;

// What is known of the statement so far. Its cost may include an earlier Parse and Bind.
static Event event;
static Room own_text, own_parameters;

// What has happened since the last reply that ended a lap.
static struct Progress {
    bool analysed, running;
    int end; // of the analysed statement in the message's text; 0 if it takes all the rest
    Portal portal;
    uint64 rows_sent;
} progress;

// Of a simple query, which may hold many statements and is parsed as a whole before any runs.
static struct Batch {
    int next; // where the text after the last complete statement begins
    Quoting quoting;
    bool commit_is_unowned;
} batch;

// The cost of Parse messages, which is charged to the first run of the same text.
static struct Parsed {
    uint32 key; // 0 if free
    Spent cost;
} parsed[8];
static unsigned parsed_count, parsed_turn;

static bool tracked(void) {
    return likely(settings.track != TRACK_NONE);
}

static void end_lap(Event *of) {
    if (tracked())
        lap_end(of);
    else
        lap_skip();
}

static void forget(void) {
    // Zeroing it as a whole becomes a string instruction, which is slow to start.
    event.text = event.parameters = (Text){0};
    event.cost = (Spent){0};
    event.rows = event.query_id = event.end = event.sqlstate = event.flags = 0;
    event.quoting = QUOTING_UNKNOWN;
    progress = (struct Progress){0};
    room_trim(&own_text);
    room_trim(&own_parameters);
}

void top_analysed(const Query *query) {
    pending_settle();
    report_follow_user();
    if (batch.next == 0)
        batch.quoting = report_quoting();
    progress.analysed = true;
    progress.end = query->stmt_len > 0 ? Max(query->stmt_location, 0) + query->stmt_len : 0;
    top_set_query_id(query->queryId);
}

void top_runs(Portal portal) {
    if (unlikely(!progress.analysed && !progress.running)) {
        pending_settle();
        report_follow_user();
    }
    progress.running = true;
    progress.portal = portal;
}

void top_set_query_id(uint64 query_id) {
    if (query_id != 0)
        event.query_id = query_id;
}

void top_set_text(Text text) {
    if (room_keep(&own_text, &text))
        event.text = text;
}

pg_noinline void top_set_parameters(ParamListInfo parameters) {
    if (!parameters || !settings.track_parameters || !tracked() || log_parameter_max_length == 0)
        return;
    char *string = BuildParamLogString(parameters, NULL, log_parameter_max_length);
    if (!string)
        return;
    Text text = text_of(string);
    if (room_keep(&own_parameters, &text))
        event.parameters = text;
    pfree(string);
}

void top_set_rows(uint64 rows) {
    event.rows = rows;
}

void top_count(Counter counter, uint64 amount) {
    event.cost.counters[counter] += amount;
}

// A collision only moves the time of one Parse to another statement.
static uint32 key_of(Text text) {
    size_t tail = Min(text.len, 24);
    return (hash_bytes((const unsigned char *)text_end(text) - tail, tail) + text.len * 2) | 1;
}

APART void top_parsed(void) {
    pending_settle();
    end_lap(&event);
    if (tracked() && debug_query_string) {
        struct Parsed *place = &parsed[parsed_count == 0 ? 0 : ++parsed_turn % lengthof(parsed)];
        parsed_count += place->key == 0;
        *place = (struct Parsed){key_of(text_of(debug_query_string)), event.cost};
    }
    forget();
}

static pg_noinline void take_parse(const char *text) {
    uint32 key = key_of(text_of(text));
    for (size_t i = 0; i < lengthof(parsed) && parsed_count > 0; i++) {
        if (parsed[i].key == key) {
            cost_add(&event.cost, &parsed[i].cost);
            parsed[i].key = 0;
            parsed_count--;
        }
    }
}

pg_noinline EVERY_STATEMENT void top_bound(void) {
    pending_settle();
    end_lap(&event);
    progress = (struct Progress){0};
    if (unlikely(parsed_count > 0) && debug_query_string)
        take_parse(debug_query_string);
}

void top_sent_row(void) {
    progress.rows_sent++;
    progress.portal = ActivePortal;
}

// The statement's part of the message, with the comments before it.
static Text text_in_message(void) {
    const char *start = debug_query_string + batch.next;
    while (unlikely(*start <= ';') && (*start == ';' || scanner_isspace(*start)))
        start++;
    return progress.end > 0 ? text_between(start, debug_query_string + progress.end)
                            : text_of(start);
}

// Ends the lap, unless it runs on, and joins the event to the earlier parts of a suspended portal.
static void close_event(bool runs_on) {
    pending_settle();
    if (runs_on)
        lap_extend();
    else
        end_lap(&event);
    if (likely(!event.text.ptr))
        event.text = text_in_message();
    uint64 rows = event.rows;
    event.rows = progress.rows_sent;
    if (progress.analysed || !pending_resume(progress.portal, debug_query_string, &event))
        event.rows = Max(rows, progress.rows_sent);
}

pg_noinline void top_suspended(void) {
    if (debug_query_string) {
        close_event(false);
        if (tracked())
            pending_suspend(progress.portal, &event);
    }
    forget();
}

pg_noinline EVERY_STATEMENT void top_completed(uint64 rows, bool sync_is_next) {
    if (unlikely(!debug_query_string))
        return;
    // Only a simple query analyses and completes a statement in one message.
    bool simple = progress.analysed, in_message = !event.text.ptr;
    if (simple && in_message)
        event.quoting = batch.quoting;
    event.rows = Max(event.rows, rows);
    bool held = !simple && tracked() && IsTransactionState();
    close_event(held && sync_is_next && !IsTransactionBlock());
    if (likely(simple && in_message))
        batch.next = text_end(event.text) - debug_query_string;
    else if (simple)
        batch.next = progress.end > 0 ? progress.end : (int)strlen(debug_query_string);

    if (held)
        pending_hold(&event);
    else if (tracked())
        report_event(&event);
    forget();
}

SELDOM void top_was_empty(void) {
    pending_settle();
    lap_skip();
    forget();
}

// The text of a statement that failed before any hook saw it.
static Text unseen_text(int sqlstate) {
    Text rest = text_in_message();
    // The server takes a snapshot, or looks at the state of the transaction, only once the
    // whole text has parsed. The error's code cannot tell: the parser raises many. A failed
    // transaction still has the snapshot of the statement that failed it.
    bool analysing = ActiveSnapshotSet() && !IsAbortedTransactionBlockState();
    if (batch.next > 0 || analysing || sqlstate == ERRCODE_IN_FAILED_SQL_TRANSACTION) {
        return sql_first_statement(rest, batch.next > 0 ? batch.quoting == QUOTING_BACKSLASH
                                                        : !standard_conforming_strings);
    }
    return sql_verb(rest);
}

// The error came outside any text: from the commit at a Sync, from a message that was refused
// at once, or while the connection was idle.
static void failed_without_text(int sqlstate, bool fatal) {
    Event *last = pending_last();
    bool refused = lap_in_new_message();
    if (last && !refused) {
        end_lap(last);
        last->sqlstate = sqlstate;
    }
    pending_settle();
    if (tracked() && (refused || (!last && !fatal && batch.commit_is_unowned))) {
        event = (Event){.text = text_of(refused ? "?" : "COMMIT"), .sqlstate = sqlstate};
        lap_end(&event);
        // When the Sync came is not known.
        if (!refused)
            event.cost.ns = 0;
        report_event(&event);
    }
}

SELDOM void top_failed(int sqlstate, bool fatal) {
    if (debug_query_string) {
        if (!progress.analysed && !progress.running)
            event.text = unseen_text(sqlstate);
        event.sqlstate = sqlstate;
        close_event(false);
        if (tracked() && event.text.len > 0)
            report_event(&event);
    } else {
        failed_without_text(sqlstate, fatal);
    }
    batch = (struct Batch){0};
    forget();
}

pg_noinline EVERY_STATEMENT void top_ready(bool in_transaction) {
    Event *last = pending_last();
    if (last && !in_transaction)
        end_lap(last);
    pending_settle();
    lap_skip();
    batch = (struct Batch){0};
    // In a transaction, a portal that was just bound can still be run.
    if (unlikely(event.cost.ns != 0) && !in_transaction)
        forget();
    report_follow_track();
}

pg_noinline void top_flushed(void) {
    batch.commit_is_unowned |= pending_last() && !IsTransactionBlock();
    pending_settle();
}
