#include "postgres.h"

#include "access/xact.h"
#include "commands/dbcommands.h"
#include "miscadmin.h"
#include "parser/parser.h"
#include "storage/proc.h"
#include "utils/guc.h"
#include "utils/lsyscache.h"

#include "plans.h"
#include "report.h"
#include "settings.h"
#include "sql.h"
#include "stream.h"
#include "top.h"

// The bytes that are kept of a text that does not fit in the stream.
#define CUT_TEXT_LEN 1024

HOT_DATA Slot *my_slot;
static HOT_DATA Labels labels;
static HOT_DATA bool labels_written;
static HOT_DATA bool backlog_grew;
static HOT_DATA Oid labelled_user;
// A bit for each Quoting under which this process has parsed a text.
static HOT_DATA unsigned quotings_seen;

// This process's slot, or NULL in an auxiliary process, which has none.
static Slot *slot_of_process(void) {
    if (my_slot)
        return my_slot;
    if (MyProc && MyProc - ProcGlobal->allProcs < shared->slot_count) {
        my_slot = &shared->slots[MyProc - ProcGlobal->allProcs];
        labels.pid = MyProcPid;
    }
    return my_slot;
}

static void set_connection(PgBackendStatus *status) {
    Slot *slot = slot_of_process();
    if (!slot)
        return;
    Connection *connection = &slot->connection;
    pg_atomic_fetch_add_u32(&connection->version, 1);
    if (!connection->status)
        memcpy(connection->login, labels.user, NAMEDATALEN);
    connection->status = status;
    connection->labels = labels;
    pg_atomic_fetch_add_u32(&connection->version, 1);
}

static COLD_PATH void change_label(char label[NAMEDATALEN], const char *name) {
    strlcpy(label, name, NAMEDATALEN);
    labels_written = false;
}

// Names are short, so the loop costs less than a call of strncmp.
static void set_label(char label[NAMEDATALEN], const char *name) {
    for (int i = 0; name && i < NAMEDATALEN - 1; i++) {
        if (unlikely(label[i] != name[i]))
            change_label(label, name);
        if (!label[i])
            return;
    }
}

void report_connect(const char *database, const char *user) {
    set_label(labels.database, database);
    set_label(labels.user, user);
    set_connection(MyBEEntry);
    report_update_visibility();
    shared_wake_worker(WAKE_ON_CONNECTION);
}

void report_connect_process(void) {
    bool has_user = MyBackendType != B_AUTOVAC_WORKER;
    report_connect(get_database_name(MyDatabaseId),
                   has_user ? GetUserNameFromId(GetUserId(), true) : NULL);
}

bool report_is_connected(void) {
    return my_slot && my_slot->connection.status;
}

void report_disconnect(void) {
    set_connection(NULL);
}

void report_update_visibility(void) {
    if (likely(my_slot))
        my_slot->hidden = settings.track == TRACK_NONE;
}

static void set_user(const char *name) {
    set_label(labels.user, name);
    if (report_is_connected())
        set_connection(MyBEEntry);
}

COLD_PATH void report_update_labels_without_catalogs(void) {
    set_label(labels.application, application_name);
    if (GetOuterUserId() == labelled_user)
        return;
    // A setting has the name as it was when it was set, so the next hook asks the catalogs.
    labelled_user = InvalidOid;
    const char *setting = OidIsValid(GetCurrentRoleId()) ? "role" : "session_authorization";
    set_user(GetConfigOption(setting, true, false));
}

static COLD_PATH void look_up_user(void) {
    if (!IsTransactionState()) {
        if (top_has_client)
            report_update_labels_without_catalogs();
        return;
    }
    labelled_user = GetUserId();
    set_user(GetUserNameFromId(labelled_user, true));
    if (!labels.database[0])
        set_label(labels.database, get_database_name(MyDatabaseId));
}

void report_update_labels(void) {
    set_label(labels.application, application_name);
    if (unlikely(GetUserId() != labelled_user))
        look_up_user();
}

void report_pin_user(Event *event, char copy[NAMEDATALEN]) {
    event->user = memmove(copy, event->user ? event->user : labels.user, NAMEDATALEN);
}

Quoting report_quoting(void) {
    Quoting now = standard_conforming_strings ? QUOTING_STANDARD : QUOTING_BACKSLASH;
    quotings_seen |= 1U << now;
    return now;
}

static COLD_PATH bool note_quoting(void) {
    report_quoting();
    return quotings_seen == 1U << QUOTING_STANDARD;
}

static bool stays_standard(void) {
    return likely(quotings_seen == 1U << QUOTING_STANDARD) && likely(standard_conforming_strings);
}

bool report_quoting_is_standard(void) {
    return stays_standard() || note_quoting();
}

static pg_noinline void wake_on_backlog(void) {
    backlog_grew = false;
    stream_wake_on_backlog();
}

bool report_backlog_grew(void) {
    return backlog_grew;
}

void report_after_reply(void) {
    if (unlikely(backlog_grew))
        wake_on_backlog();
}

static bool write_labels(Slot *slot) {
    Record record = {.flags = RECORD_LABELS, .text_len = sizeof labels};
    Text parts[] = {{(char *)&record, sizeof record}, {(char *)&labels, sizeof labels}};
    backlog_grew = true;
    labels_written = stream_append(slot, parts, lengthof(parts));
    return labels_written;
}

// Writes the record and its counters, and returns where the texts go.
static pg_attribute_always_inline char *write_head(char *to, const Event *event, KnownPlan plan) {
    char *at = to + sizeof(Record);
    for_each_counter (counter, event->cost.in_use) {
        memcpy(at, &event->cost.counters[counter], sizeof(uint64));
        at += sizeof(uint64);
    }
    // Written field by field, since copying a whole struct would stall on store forwarding.
    Record *record = (Record *)to;
    record->text_len = event->text_id ? event->text_id : event->text.len;
    record->parameters_len = event->parameters.len;
    record->plan_id = plan.outline.len > 0 ? plan.outline.len : plan.id;
    record->flags = event->flags | (event->text_id ? RECORD_STORED : 0) |
                    (plan.outline.len > 0 ? RECORD_OUTLINE : 0);
    record->counters = event->cost.in_use;
    record->sqlstate = event->sqlstate;
    record->end = event->end;
    record->duration = event->cost.ns;
    record->rows = event->sqlstate ? 0 : event->rows;
    record->query_id = event->query_id;
    return at;
}

// The text that the record itself carries.
static Text text_in_record(const Event *event) {
    return (Text){event->text.ptr, event->text_id ? 0 : event->text.len};
}

static bool write_across_blocks(Slot *slot, const Event *event) {
    char head[MAX_RECORD_HEAD];
    KnownPlan plan = plans_find(event->shape);
    Text parts[] = {text_between(head, write_head(head, event, plan)), text_in_record(event),
                    event->parameters, plan.outline};
    return event->text.len + event->parameters.len <= MAX_TEXT &&
           stream_append(slot, parts, lengthof(parts));
}

static void cut_to(Event *event, size_t len) {
    if (event->text.len > len) {
        event->text.len = len;
        event->text_id = 0;
        event->flags |= RECORD_CUT;
    }
}

static pg_noinline void write_or_truncate(Slot *slot, const Event *whole) {
    // A woken worker may take this core, so waking it is put off until the reply has been sent, or
    // until the next event that needs a new block.
    report_after_reply();
    backlog_grew = true;
    if (write_across_blocks(slot, whole))
        return;
    Event event = *whole;
    event.parameters.len = 0;
    if (write_across_blocks(slot, &event))
        return;
    if (!event.text_id)
        cut_to(&event, CUT_TEXT_LEN);
    if (plans_id_of(event.shape) == 0)
        event.shape = 0;
    if (!write_across_blocks(slot, &event))
        shared_count(&slot->dropped);
}

static void write_event(Slot *slot, const Event *event) {
    StreamCursor end = stream_end(slot);
    size_t len = text_in_record(event).len;
    KnownPlan plan = {event->plan_id, {0}};
    if (unlikely(plan.id == 0) && event->shape != 0)
        plan.id = plans_id_of(event->shape);
    bool has_outline = unlikely(plan.id == 0) && event->shape != 0;
    if (has_outline || unlikely(event->parameters.len > 0) ||
        unlikely(!stream_within_block(end, MAX_RECORD_HEAD + len))) {
        write_or_truncate(slot, event);
        return;
    }
    char *start = stream_at(end);
    char *text = write_head(start, event, plan);
    if (unlikely(len > 0))
        memcpy(text, event->text.ptr, len);
    stream_publish(slot, end.position + (text - start) + len);
    // The next event goes to cache lines that the worker's core used last.
    __builtin_prefetch(text + len + 64, 1);
}

static pg_noinline void report_with_labels(const Event *given) {
    Slot *slot = slot_of_process();
    if (!slot)
        return;
    shared_count(&slot->events);

    Event event = *given;
    Quoting quoting = event.quoting != QUOTING_UNKNOWN ? event.quoting : report_quoting();
    // The text may have been parsed under the other setting. Read by the wrong rule, the contents
    // of its strings would look like SQL, and would not be hidden.
    if (event.quoting == QUOTING_UNKNOWN && quotings_seen != 1U << quoting)
        cut_to(&event, sql_before_escaped_quote(event.text).len);
    if (labels.backslash_escapes != (quoting == QUOTING_BACKSLASH)) {
        labels.backslash_escapes = quoting == QUOTING_BACKSLASH;
        labels_written = false;
    }
    char current_user[NAMEDATALEN];
    memcpy(current_user, labels.user, NAMEDATALEN);
    set_label(labels.user, event.user);
    if (labels_written || write_labels(slot))
        write_event(slot, &event);
    else
        shared_count(&slot->dropped);
    set_label(labels.user, current_user);
}

COLD_PATH void report_lost(void) {
    Slot *slot = slot_of_process();
    if (slot) {
        shared_count(&slot->events);
        shared_count(&slot->dropped);
    }
}

// A process that has only ever had standard quoting has it in all of its events and labels.
pg_noinline HOT_PATH void report_event(const Event *event) {
    if (!stays_standard() || unlikely(!labels_written) || unlikely(event->user)) {
        report_with_labels(event);
        return;
    }
    shared_count(&my_slot->events);
    write_event(my_slot, event);
}
