#include "postgres.h"

#include "storage/proc.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"
#include "utils/wait_event.h"

#include "activity.h"
#include "redact.h"
#include "sender.h"
#include "shared.h"

// The most of a command that the client sends for the view.
#define MAX_COMMAND 8192
// A backend may be descheduled in the middle of a change. It is then left to the next sample.
#define READ_TRIES 16

// What was last reported of a slot's connection.
typedef struct LastReported {
    cmdstat_backend *backend;
    Labels labels;
    int changes;
    uint32 wait;
} LastReported;

// A consistent copy of a backend's status.
typedef struct Status {
    int changes;
    int pid;
    BackendState state;
    TimestampTz command_start, transaction_start;
    char command[MAX_COMMAND];
} Status;

static LastReported *last_reported;

void activity_start(void) {
    last_reported =
        MemoryContextAllocZero(TopMemoryContext, shared->slot_count * sizeof *last_reported);
}

static void close_backend(LastReported *last) {
    cmdstat_backend_close(last->backend);
    last->backend = NULL;
}

void activity_close_backends(void) {
    for (int number = 0; number < shared->slot_count; number++)
        close_backend(&last_reported[number]);
}

bool activity_has_connections(void) {
    for (int number = 0; number < shared->slot_count; number++) {
        if (shared->slots[number].connection.status)
            return true;
    }
    return false;
}

// The size of the command's buffer. A command that fills it may have been cut.
static size_t command_size(void) {
    return Min(pgstat_track_activity_query_size, MAX_COMMAND);
}

static bool read_status(volatile PgBackendStatus *entry, Status *status, Labels *labels) {
    for (int i = 0; i < READ_TRIES; i++) {
        int after;
        pgstat_begin_read_activity(entry, status->changes);
        status->pid = entry->st_procpid;
        status->state = entry->st_state;
        status->command_start = entry->st_activity_start_timestamp;
        status->transaction_start = entry->st_xact_start_timestamp;
        // The server keeps a NUL in the last byte of both strings.
        strlcpy(status->command, entry->st_activity_raw, command_size());
        strlcpy(labels->application, entry->st_appname, NAMEDATALEN);
        pgstat_end_read_activity(entry, after);
        if (pgstat_read_activity_complete(status->changes, after))
            return true;
    }
    return false;
}

// Returns false for a state that is not shown, as when track_activities is off.
static bool to_client_state(BackendState state, uint32 *to) {
    switch (state) {
    case STATE_IDLE:
        *to = CMDSTAT_STATE_IDLE;
        return true;
    case STATE_RUNNING:
    case STATE_FASTPATH:
        *to = CMDSTAT_STATE_ACTIVE;
        return true;
    case STATE_IDLEINTRANSACTION:
    case STATE_IDLEINTRANSACTION_ABORTED:
        *to = CMDSTAT_STATE_IDLE_IN_TRANSACTION;
        return true;
    default:
        return false;
    }
}

// Nanoseconds since `start`, or 0 if that is not set.
static uint64 age(TimestampTz start) {
    return start ? Max(GetCurrentTimestamp() - start, 1) * 1000 : 0;
}

static void report_status(const LastReported *last, const Status *status, uint32 state) {
    cmdstat_activity activity = {.size = sizeof activity, .state = state};
    if (state != CMDSTAT_STATE_IDLE) {
        Text command = text_of(status->command);
        bool cut = command.len == command_size() - 1;
        if (status->state != STATE_FASTPATH)
            activity.command = redact_unparsed(command, &cut);
        activity.flags = cut ? CMDSTAT_CUT : 0;
        activity.transaction_ns = age(status->transaction_start);
    }
    char wait[2 * NAMEDATALEN];
    if (state == CMDSTAT_STATE_ACTIVE) {
        activity.running_ns = age(status->command_start);
        if (last->wait != 0) {
            snprintf(wait, sizeof wait, "%s:%s", pgstat_get_wait_event_type(last->wait),
                     pgstat_get_wait_event(last->wait));
            activity.wait = text_of(wait);
        }
    }
    cmdstat_set_activity(last->backend, &activity);
}

static bool same_labels(const Labels *a, const Labels *b) {
    return a->pid == b->pid && strcmp(a->application, b->application) == 0;
}

static void sample_slot(int number) {
    Connection *connection = &shared->slots[number].connection;
    LastReported *last = &last_reported[number];
    uint32 version = pg_atomic_read_u32(&connection->version);
    pg_read_barrier();
    volatile PgBackendStatus *entry = connection->status;
    if (!entry || connection->hidden) {
        close_backend(last);
        return;
    }
    uint32 wait = *(volatile uint32 *)&ProcGlobal->allProcs[number].wait_event_info;
    Labels labels = connection->labels;
    pg_read_barrier();
    if (version % 2 != 0 || version != pg_atomic_read_u32(&connection->version))
        return;
    if (last->backend && last->labels.pid == labels.pid && last->changes == entry->st_changecount &&
        last->wait == wait)
        return;

    Status status;
    uint32 state;
    if (!read_status(entry, &status, &labels))
        return;
    if (status.pid != labels.pid || !to_client_state(status.state, &state)) {
        close_backend(last);
        return;
    }
    if (!last->backend || !same_labels(&last->labels, &labels)) {
        close_backend(last);
        last->labels = labels;
        last->backend = sender_open_backend(&labels, 0);
    }
    last->changes = status.changes;
    last->wait = wait;
    if (last->backend)
        report_status(last, &status, state);
}

void activity_sample(void) {
    for (int number = 0; number < shared->slot_count; number++)
        sample_slot(number);
}
