#include "postgres.h"

#include <signal.h>

#include "common/hashfn.h"
#include "utils/memutils.h"

#include "command.h"
#include "redact.h"
#include "sql.h"
#include "text_store.h"
#include "wait.h"

// What the parser made of a slot's last unpublished text, since a long command is looked at often.
typedef struct Redaction {
    uint64 hash;
    Text safe; // a verb, or with a NULL pointer the length of the text's start
    bool cut;
} Redaction;

static Redaction *redactions;
// For each slot, the start of the lock wait in which its backend was last asked.
static uint64 *asked_in_wait;
// Makes the hashes unpredictable, so that no client can pass a text off as one that has parsed.
static uint64 seed;

void command_start(void) {
    redactions = MemoryContextAllocZero(TopMemoryContext, shared->slot_count * sizeof *redactions);
    asked_in_wait = MemoryContextAllocZero(TopMemoryContext, shared->slot_count * sizeof(uint64));
    if (!pg_strong_random(&seed, sizeof seed))
        seed = MyStartTimestamp;
}

// The ids stay valid until the worker next frees texts: the backend changes them here before it
// gives up its references.
bool command_published(const Process *process, Command *command) {
    static char text[MAX_STORED_TEXT];
    Slot *slot = &shared->slots[process->number];
    uint32 version = pg_atomic_read_u32(&slot->running.version);
    pg_read_barrier();
    Running running = slot->running;
    if (version % 2 != 0 || running.arrival == 0 || running.arrival != process->command_start)
        return false;
    size_t len = running.text_id ? 0 : Min(running.text_len, shared_running_text_size());
    *command = (Command){
        .text = {memcpy(text, shared_running_text(slot), len), len},
        .text_id = running.text_id,
        .plan_id = running.plan_id,
        .query_id = running.query_id,
        .cut = running.cut,
    };
    pg_read_barrier();
    return version == pg_atomic_read_u32(&slot->running.version);
}

bool command_request(const Process *process) {
    if (settings.running_text_kb == 0 || process->type != B_BACKEND ||
        !wait_is_for_lock(process->wait))
        return false;
    uint64 wait_start = pg_atomic_read_u64(&ProcGlobal->allProcs[process->number].waitStart);
    if (wait_start == asked_in_wait[process->number])
        return false;
    asked_in_wait[process->number] = wait_start;
    return kill(process->labels.pid, SIGUSR1) == 0;
}

// Whether the event of a text that has parsed has another text.
static bool is_counted_otherwise(Text text) {
    Text first = sql_first_statement(text, false);
    return sql_is_execute(text) || sql_has_statement(text_between(text_end(first), text_end(text)));
}

Command command_from_status(int number, BackendType type, Text raw) {
    bool cut = process_text_is_cut(raw);
    // Autovacuum describes its work in words, and no client has written them.
    if (type == B_AUTOVAC_WORKER || raw.len == 0)
        return (Command){.text = raw, .cut = cut};
    Redaction *known = &redactions[number];
    uint64 hash = hash_bytes_extended((const unsigned char *)raw.ptr, raw.len, seed);
    if (known->hash != hash) {
        Text safe = redact_unparsed(raw, &cut);
        bool is_start = safe.ptr == raw.ptr;
        *known = (Redaction){
            .hash = hash,
            .safe = {is_start ? NULL : safe.ptr, safe.len},
            .cut = cut || (is_start && is_counted_otherwise(safe)),
        };
    }
    Text text = known->safe.ptr ? known->safe : (Text){raw.ptr, Min(known->safe.len, raw.len)};
    return (Command){.text = text, .cut = known->cut};
}
