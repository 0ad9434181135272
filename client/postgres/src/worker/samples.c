#include "postgres.h"

#include "utils/memutils.h"

#include "clock.h"
#include "command.h"
#include "samples.h"
#include "sender.h"
#include "stored_texts.h"
#include "text_buffer.h"
#include "wait.h"

// A sample stands for the time since the last one, but for no more than this beyond the period.
#define MAX_DELAY SECOND

// A sample of a statement that was still being parsed or analysed, and so was not published. It
// waits one period at most for the statement's event or its publication.
typedef struct Deferred {
    uint64 ns;
    uint32 wait;
    int64 taken_at; // on the wall clock
    TimestampTz command_start;
    Text raw; // the server's copy of the command, in `buffer`
    TextBuffer buffer;
} Deferred;

typedef struct Sampled {
    Deferred deferred;
    cmdstat_backend *backend;
    uint32 connection_version;
    int pid;
    char application[NAMEDATALEN];
} Sampled;

static Sampled *slots;
// For each slot, whether it has a deferred sample. Every event and every look reads this.
static bool *has_deferred;
// On the monotonic clock. `last_look` is 0 when the next samples stand for one period.
static int64 last_look, next_look;

void samples_start(void) {
    slots = MemoryContextAllocZero(TopMemoryContext, shared->slot_count * sizeof *slots);
    has_deferred = MemoryContextAllocZero(TopMemoryContext, shared->slot_count * sizeof(bool));
}

static void record(cmdstat_backend *backend, const Command *command, uint32 wait, uint64 ns) {
    cmdstat_event sample = {
        .size = sizeof sample,
        .command = command->text,
        .prepared = command->text_id ? stored_texts_handle(command->text_id) : NULL,
        .plan = stored_texts_plan(command->plan_id),
        .query_id = command->query_id,
        .duration_ns = ns,
        .flags = command->cut ? CMDSTAT_CUT : 0,
    };
    char name[WAIT_NAME_SIZE];
    cmdstat_record_sample(backend, &sample, process_wait_name(wait, name));
}

// A slot's first top-level event that ended after the sample was taken is the sampled statement's.
void samples_match_event(int number, cmdstat_backend *backend, const cmdstat_event *event) {
    if (likely(!has_deferred[number]))
        return;
    const Deferred *deferred = &slots[number].deferred;
    if (event->flags & CMDSTAT_NESTED || (int64)event->ended_unix_ns < deferred->taken_at ||
        shared->slots[number].labels.pid != slots[number].pid)
        return;
    cmdstat_event sample = *event;
    sample.duration_ns = deferred->ns;
    char name[WAIT_NAME_SIZE];
    cmdstat_record_sample(backend, &sample, process_wait_name(deferred->wait, name));
    has_deferred[number] = false;
}

static void record_deferred(int number) {
    const Deferred *deferred = &slots[number].deferred;
    Process process;
    Command command;
    if (!process_read(number, &process) || process.command_start != deferred->command_start ||
        !command_published(&process, &command))
        command = command_from_status(number, B_BACKEND, deferred->raw);
    record(slots[number].backend, &command, deferred->wait, deferred->ns);
    has_deferred[number] = false;
}

static cmdstat_backend *backend_of(const Process *process) {
    Sampled *slot = &slots[process->number];
    if (!slot->backend || slot->connection_version != process->connection_version ||
        strcmp(slot->application, process->labels.application) != 0) {
        cmdstat_backend_close(slot->backend);
        slot->backend = sender_open_backend(&process->labels, CMDSTAT_UNLISTED);
        slot->connection_version = process->connection_version;
        slot->pid = process->labels.pid;
        memcpy(slot->application, process->labels.application, NAMEDATALEN);
    }
    return slot->backend;
}

static bool defer(const Process *process, Text raw, uint64 ns, int64 taken_at) {
    Deferred *deferred = &slots[process->number].deferred;
    if (!text_buffer_copy(&deferred->buffer, &raw))
        return false;
    *deferred =
        (Deferred){ns, process->wait, taken_at, process->command_start, raw, deferred->buffer};
    command_request(process);
    return has_deferred[process->number] = true;
}

// Samples the process in a slot, or a parallel worker of it. Returns whether that is active.
static bool sample(int number, const PGPROC *helper, uint64 ns, int64 taken_at) {
    const volatile PgBackendStatus *entry = process_entry(number);
    if (!entry || (entry->st_state != STATE_RUNNING && entry->st_state != STATE_FASTPATH))
        return false;
    Process process;
    if (!process_read(number, &process) || !process_is_active(&process))
        return false;
    uint32 wait = helper ? wait_of(helper) : process.wait;
    cmdstat_backend *backend = backend_of(&process);
    Command command;
    if (!command_published(&process, &command)) {
        Text raw;
        // A backend that has gone on meanwhile keeps its sample: its next event gives the text.
        if (!process_read_text(&process, &raw))
            raw.len = 0;
        if (raw.len == 0)
            raw = text_of("?");
        bool has_event = process.type == B_BACKEND && process.state == STATE_RUNNING;
        if (has_event && !helper && defer(&process, raw, ns, taken_at))
            return true;
        command = command_from_status(number, process.type, raw);
    }
    record(backend, &command, wait, ns);
    return true;
}

static bool sample_slot(int number, uint64 ns, int64 taken_at) {
    if (has_deferred[number])
        record_deferred(number);
    if (shared->slots[number].connection.status)
        return sample(number, NULL, ns, taken_at);
    const PGPROC *process = &ProcGlobal->allProcs[number];
    const PGPROC *leader = *(PGPROC *const volatile *)&process->lockGroupLeader;
    if (!leader || leader == process || leader - ProcGlobal->allProcs >= shared->slot_count)
        return false;
    return sample(leader - ProcGlobal->allProcs, process, ns, taken_at);
}

bool samples_take_if_due(int64 now) {
    int64 period = settings.sample_period_ms * MILLISECOND;
    if (period == 0) {
        last_look = next_look = 0;
        return false;
    }
    // A reload may have shortened the period.
    next_look = Min(next_look, now + period);
    if (now < next_look)
        return false;
    uint64 ns = last_look ? Min(now - last_look, period + MAX_DELAY) : period;
    last_look = now;
    next_look = now + period;
    int64 taken_at = clock_wall();
    bool found_active = false;
    for (int number = 0; number < shared->slot_count; number++)
        found_active |= sample_slot(number, ns, taken_at);
    return found_active;
}

int samples_limit_sleep(int sleep) {
    if (settings.sample_period_ms == 0)
        return sleep;
    int64 until_due = (next_look - clock_monotonic() + MILLISECOND - 1) / MILLISECOND;
    return Max(Min(until_due, sleep), 0);
}

void samples_restart_clock(void) {
    last_look = 0;
}

void samples_close_backends(void) {
    for (int number = 0; number < shared->slot_count; number++) {
        cmdstat_backend_close(slots[number].backend);
        slots[number].backend = NULL;
        has_deferred[number] = false;
    }
}
