#include "postgres.h"

#include "commands/prepare.h"
#include "utils/memutils.h"

#include "inlining.h"
#include "pending.h"
#include "prepared.h"
#include "running.h"
#include "source.h"
#include "sql.h"
#include "text_store.h"
#include "top.h"

// After the store has refused a text, the runs between tries double this many times.
#define MAX_BACKOFF 8
#define CACHE_BITS 9

// Statements by the address of their generic plan, which saves looking up their name. An entry
// is only a guess until its plan has been compared.
static Prepared *cache[1 << CACHE_BITS];
static dlist_head stored = DLIST_STATIC_INIT(stored);

static uint32 cache_index_of(const CachedPlan *plan) {
    return (uint64)(uintptr_t)plan * UINT64CONST(0x9e3779b97f4a7c15) >> (64 - CACHE_BITS);
}

static void uncache(const Prepared *prepared) {
    if (cache[prepared->cache_index] == prepared)
        cache[prepared->cache_index] = NULL;
}

static void release(Prepared *prepared) {
    // Events that have yet to be written take a copy of the text.
    top_forget_text(prepared->text_id);
    pending_forget_text(prepared->text_id);
    running_forget_text(prepared->text_id, prepared->text);
    text_store_release(prepared->text_id);
    prepared->text_id = 0;
    dlist_delete(&prepared->node);
    uncache(prepared);
}

// The server calls this before it frees any of the statement's memory.
static void on_statement_freed(void *arg) {
    Prepared *prepared = arg;
    if (prepared->text_id != 0)
        release(prepared);
}

void prepared_release_all(void) {
    while (!dlist_is_empty(&stored))
        release(dlist_head_element(Prepared, node, &stored));
}

Text prepared_query(const CachedPlanSource *source) {
    const RawStmt *raw = source->raw_parse_tree;
    if (!raw)
        return text_of("");
    return sql_prepared_query(
        source_statement(source->query_string, raw->stmt_location, raw->stmt_len));
}

static Prepared *find(const CachedPlanSource *source, PreparedUse use) {
    for (const MemoryContextCallback *callback = source->context->reset_cbs; callback;
         callback = callback->next) {
        if (callback->func == on_statement_freed && ((Prepared *)callback->arg)->use == use)
            return callback->arg;
    }
    return NULL;
}

static Prepared *create(const CachedPlanSource *source, PreparedUse use) {
    Prepared *prepared =
        MemoryContextAllocExtended(source->context, sizeof *prepared, MCXT_ALLOC_NO_OOM);
    if (!prepared)
        return NULL;
    *prepared = (Prepared){
        .source = source,
        .text = use == PREPARED_BY_BIND ? text_of(sql_statement_start(source->query_string))
                                        : prepared_query(source),
        .use = use,
        .on_free = {.func = on_statement_freed, .arg = prepared},
    };
    MemoryContextRegisterResetCallback(source->context, &prepared->on_free);
    return prepared;
}

static void try_to_store(Prepared *prepared) {
    if (prepared->runs_until_retry > 0) {
        prepared->runs_until_retry--;
        return;
    }
    if (prepared->text.len > 0 && prepared->text.len <= MAX_STORED_TEXT)
        prepared->text_id = text_store_acquire(prepared->text);
    if (prepared->text_id != 0) {
        dlist_push_head(&stored, &prepared->node);
    } else {
        prepared->runs_until_retry = (1U << prepared->failures) - 1;
        prepared->failures = Min(prepared->failures + 1, MAX_BACKOFF);
    }
}

// Some drivers prepare a statement for a single run, and storing its text would only cost more.
static Prepared *stored_statement(const CachedPlanSource *source, PreparedUse use) {
    // The server counts a run when it takes a plan: at a Bind, but only later in an EXECUTE.
    int64 runs = source->num_custom_plans + source->num_generic_plans;
    if (runs + (use == PREPARED_BY_EXECUTE) < 2)
        return NULL;
    Prepared *prepared = find(source, use);
    if (!prepared)
        prepared = create(source, use);
    if (prepared && prepared->text_id == 0)
        try_to_store(prepared);
    return prepared && prepared->text_id != 0 ? prepared : NULL;
}

const Prepared *prepared_of_execute(const CachedPlanSource *source) {
    return stored_statement(source, PREPARED_BY_EXECUTE);
}

static pg_noinline Prepared *find_by_name(Portal portal) {
    const PreparedStatement *named = FetchPreparedStatement(portal->prepStmtName, false);
    Prepared *prepared = named ? stored_statement(named->plansource, PREPARED_BY_BIND) : NULL;
    if (!prepared)
        return NULL;
    // A custom plan does not say whose it is, and the name may be another statement's by now.
    if (prepared->source->gplan != portal->cplan)
        return strcmp(prepared->source->query_string, portal->sourceText) == 0 ? prepared : NULL;
    uncache(prepared);
    prepared->cache_index = cache_index_of(portal->cplan);
    return cache[prepared->cache_index] = prepared;
}

void prepared_prefetch(Portal portal) {
    __builtin_prefetch(&cache[cache_index_of(portal->cplan)]);
}

// The portal holds a reference to its plan, so no other plan can have that address.
Prepared *prepared_of_portal(Portal portal) {
    if (unlikely(!portal->cplan))
        return NULL;
    Prepared *cached = cache[cache_index_of(portal->cplan)];
    bool is_found = likely(cached) && likely(cached->source->gplan == portal->cplan);
    return is_found ? cached : find_by_name(portal);
}

TopPlan *prepared_plan(Prepared *prepared, Portal portal) {
    const CachedPlan *generic = prepared->source->gplan;
    if (unlikely(!generic) || unlikely(!portal) || unlikely(generic != portal->cplan))
        return NULL;
    if (unlikely(prepared->generation != generic->generation)) {
        prepared->generation = generic->generation;
        prepared->plan = (TopPlan){0};
    }
    return &prepared->plan;
}
