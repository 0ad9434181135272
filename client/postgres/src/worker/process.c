#include "postgres.h"

#include "process.h"
#include "wait.h"

// A process may be descheduled in the middle of a change. It is then left to the next look.
#define READ_TRIES 16

static bool read_connection(int number, Process *process) {
    Connection *connection = &shared->slots[number].connection;
    uint32 version = pg_atomic_read_u32(&connection->version);
    pg_read_barrier();
    process->entry = process_entry(number);
    process->labels = connection->labels;
    pg_read_barrier();
    process->number = number;
    process->connection_version = version;
    // Only texts that both rules read alike are sent with these labels.
    process->labels.backslash_escapes = false;
    return process->entry && version % 2 == 0 &&
           version == pg_atomic_read_u32(&connection->version);
}

bool process_read(int number, Process *process) {
    if (!read_connection(number, process))
        return false;
    const volatile PgBackendStatus *entry = process->entry;
    for (int i = 0; i < READ_TRIES; i++) {
        int after;
        pgstat_begin_read_activity(entry, process->changes);
        int pid = entry->st_procpid;
        process->type = entry->st_backendType;
        process->state = entry->st_state;
        process->command_start = entry->st_activity_start_timestamp;
        process->transaction_start = entry->st_xact_start_timestamp;
        process->wait = wait_of(&ProcGlobal->allProcs[number]);
        // The server keeps a NUL in the last byte of its strings.
        strlcpy(process->labels.application, entry->st_appname, NAMEDATALEN);
        pgstat_end_read_activity(entry, after);
        if (pgstat_read_activity_complete(process->changes, after))
            return pid == process->labels.pid;
    }
    return false;
}

static size_t max_text_len(void) {
    return Min(pgstat_track_activity_query_size, MAX_STATUS_TEXT) - 1;
}

bool process_read_text(const Process *process, Text *text) {
    static char copy[MAX_STATUS_TEXT];
    const char *raw = process->entry->st_activity_raw;
    size_t len = strnlen(raw, max_text_len());
    *text = (Text){memcpy(copy, raw, len), len};
    pg_read_barrier();
    return process->entry->st_changecount == process->changes;
}

bool process_text_is_cut(Text text) {
    return text.len == max_text_len();
}

bool process_is_active(const Process *process) {
    if (process->state != STATE_RUNNING && process->state != STATE_FASTPATH)
        return false;
    return process->type != B_WAL_SENDER && wait_class(process->wait) != PG_WAIT_ACTIVITY;
}

bool process_has_clients(void) {
    for (int number = 0; number < shared->slot_count; number++) {
        const volatile PgBackendStatus *entry = shared->slots[number].connection.status;
        if (entry && entry->st_backendType != B_BG_WORKER && entry->st_backendType != B_WAL_SENDER)
            return true;
    }
    return false;
}

Text process_wait_name(uint32 wait, char buffer[WAIT_NAME_SIZE]) {
    if (wait == 0)
        return text_of("");
    snprintf(buffer, WAIT_NAME_SIZE, "%s:%s", pgstat_get_wait_event_type(wait),
             pgstat_get_wait_event(wait));
    return text_of(buffer);
}
