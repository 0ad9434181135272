#include "postgres.h"

#include <arpa/inet.h>

#include "common/hashfn.h"
#include "postmaster/bgworker.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"

#include "activity.h"
#include "blockers.h"
#include "command.h"
#include "sender.h"
#include "stored_texts.h"
#include "wait.h"

// While these stay the same, a process has nothing new to report.
typedef struct Versions {
    uint32 status, connection, running, wait, blocking;
} Versions;

// What was last reported of a slot's process.
typedef struct LastReported {
    cmdstat_backend *backend;
    Versions versions;
    int pid;
    char application[NAMEDATALEN];
    char kind[BGW_MAXLEN];
    char client[INET6_ADDRSTRLEN];
} LastReported;

static LastReported *last_reported;
static cmdstat_backend *startup_process;

void activity_start(void) {
    last_reported =
        MemoryContextAllocZero(TopMemoryContext, shared->slot_count * sizeof *last_reported);
}

static void close_backend(cmdstat_backend **backend) {
    if (*backend)
        cmdstat_backend_close(*backend);
    *backend = NULL;
}

void activity_close_backends(void) {
    for (int number = 0; number < shared->slot_count; number++)
        close_backend(&last_reported[number].backend);
    close_backend(&startup_process);
}

// Returns false for a process that is not shown. A client is shown unless track_activities is off,
// and any other process while it works, waits for a lock or blocks others.
static bool to_client_state(const Process *process, const Blocking *blocking, uint32 *to) {
    if (process->type != B_BACKEND && !blocking && !process_is_active(process))
        return false;
    switch (process->state) {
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
        // A background worker need not report any state.
        *to = CMDSTAT_STATE_ACTIVE;
        return process->type != B_BACKEND;
    }
}

// Nanoseconds since `start`, or 0 if that is not set.
static uint64 age(TimestampTz start) {
    return start ? Max(GetCurrentTimestamp() - start, 1) * 1000 : 0;
}

static void describe_client(const Process *process, char client[INET6_ADDRSTRLEN]) {
    struct sockaddr_storage address = process->entry->st_clientaddr.addr;
    strcpy(client, address.ss_family == AF_UNIX ? "[local]" : "");
    if (address.ss_family == AF_INET)
        inet_ntop(AF_INET, &((struct sockaddr_in *)&address)->sin_addr, client, INET6_ADDRSTRLEN);
    if (address.ss_family == AF_INET6)
        inet_ntop(AF_INET6, &((struct sockaddr_in6 *)&address)->sin6_addr, client,
                  INET6_ADDRSTRLEN);
}

// As pg_stat_activity's backend_type.
static const char *kind_of(const Process *process) {
    if (process->type == B_BACKEND)
        return "";
    const char *worker =
        process->type == B_BG_WORKER ? GetBackgroundWorkerTypeByPid(process->labels.pid) : NULL;
    return worker ? worker : GetBackendTypeDesc(process->type);
}

static void open_backend(LastReported *last, const Process *process) {
    if (last->backend && last->pid == process->labels.pid &&
        strcmp(last->application, process->labels.application) == 0)
        return;
    close_backend(&last->backend);
    Labels labels = process->labels;
    Connection *connection = &shared->slots[process->number].connection;
    strlcpy(labels.user, connection->login, NAMEDATALEN);
    describe_client(process, last->client);
    pg_read_barrier();
    if (pg_atomic_read_u32(&connection->version) != process->connection_version)
        return;
    last->pid = labels.pid;
    memcpy(last->application, labels.application, NAMEDATALEN);
    strlcpy(last->kind, kind_of(process), sizeof last->kind);
    last->backend = sender_open_backend(&labels, 0);
}

// Returns false if the next report will know it better.
static bool read_command(const Process *process, cmdstat_activity *activity) {
    Command command;
    if (!command_published(process, &command)) {
        Text raw;
        if (!process_read_text(process, &raw))
            return false;
        command = command_from_status(process->number, process->type, raw);
        if (command.cut && command_request(process))
            return false;
    }
    activity->command = command.text_id ? stored_texts_read(command.text_id) : command.text;
    activity->flags |= command.cut ? CMDSTAT_CUT : 0;
    return true;
}

static bool report_process(const LastReported *last, const Process *process, uint32 state,
                           const Blocking *blocking) {
    cmdstat_activity activity = {
        .size = sizeof activity,
        .state = state,
        .flags = process->state == STATE_IDLEINTRANSACTION_ABORTED ? CMDSTAT_ABORTED : 0,
        .kind = text_of(last->kind),
        .client = text_of(last->client),
    };
    // An idle connection can block others with an advisory lock.
    bool has_command =
        (state != CMDSTAT_STATE_IDLE || blocking) && process->state != STATE_FASTPATH;
    if (has_command && !read_command(process, &activity))
        return false;
    if (state != CMDSTAT_STATE_IDLE)
        activity.transaction_ns = age(process->transaction_start);
    char wait[WAIT_NAME_SIZE];
    if (state == CMDSTAT_STATE_ACTIVE) {
        activity.running_ns = age(process->command_start);
        activity.wait = process_wait_name(process->wait, wait);
        // The locks were read first, so the wait may have ended since. A parallel plan's leader
        // waits for its workers while they wait for a lock.
        if (blocking && process->wait != 0 && process->command_start <= blocking->since) {
            activity.blocked_by = blocking->blockers;
            activity.blocked_by_len = blocking->count;
            activity.waiting_ns = age(blocking->since);
        }
    }
    cmdstat_set_activity(last->backend, &activity);
    return true;
}

static uint32 version_of(const Blocking *blocking) {
    if (!blocking)
        return 0;
    uint32 blockers = hash_bytes((const unsigned char *)blocking->blockers,
                                 blocking->count * sizeof *blocking->blockers);
    return hash_combine(blockers, (uint32)blocking->since) | 1;
}

static void report_slot(int number) {
    LastReported *last = &last_reported[number];
    const volatile PgBackendStatus *entry = process_entry(number);
    if (!entry) {
        close_backend(&last->backend);
        return;
    }
    Slot *slot = &shared->slots[number];
    const Blocking *blocking = blockers_of(number);
    Versions versions = {
        .status = entry->st_changecount,
        .connection = pg_atomic_read_u32(&slot->connection.version),
        .running = pg_atomic_read_u32(&slot->running.version),
        .wait = wait_of(&ProcGlobal->allProcs[number]),
        .blocking = version_of(blocking),
    };
    if (last->backend && memcmp(&versions, &last->versions, sizeof versions) == 0)
        return;

    Process process;
    uint32 state;
    if (!process_read(number, &process))
        return;
    if (!to_client_state(&process, blocking, &state)) {
        close_backend(&last->backend);
        return;
    }
    open_backend(last, &process);
    versions.wait = process.wait;
    bool is_reported = last->backend && report_process(last, &process, state, blocking);
    last->versions = is_reported ? versions : (Versions){0};
}

static void report_startup_process(void) {
    Labels labels = {.pid = blockers_startup_pid()};
    if (labels.pid == 0) {
        close_backend(&startup_process);
    } else if (!startup_process) {
        startup_process = sender_open_backend(&labels, 0);
        cmdstat_activity activity = {.size = sizeof activity,
                                     .state = CMDSTAT_STATE_ACTIVE,
                                     .kind = text_of(GetBackendTypeDesc(B_STARTUP))};
        cmdstat_set_activity(startup_process, &activity);
    }
}

void activity_report(void) {
    blockers_update();
    for (int number = 0; number < shared->slot_count; number++)
        report_slot(number);
    report_startup_process();
}
