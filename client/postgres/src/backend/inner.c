#include "postgres.h"

#include "tcop/pquery.h"
#include "utils/memutils.h"

#include "inner.h"
#include "report.h"

int inner_fatal_sqlstate = ERRCODE_ADMIN_SHUTDOWN;

// The newest first, which is nearly always the one that is looked for.
static dlist_head followed = DLIST_STATIC_INIT(followed);
// For reuse, so that only a new depth of nesting allocates.
static dlist_head spare = DLIST_STATIC_INIT(spare);

void inner_begin(Event *event, Text text, uint64 query_id, bool nested) {
    event->text = text;
    event->parameters = text_of("");
    event->cost = (Spent){0};
    event->rows = 0;
    event->query_id = query_id;
    event->end = 0;
    event->sqlstate = 0;
    event->flags = RECORD_MONOTONIC | (nested ? RECORD_NESTED : 0);
    event->quoting = QUOTING_UNKNOWN;
    if (!nested)
        report_follow_user();
}

SELDOM void inner_fail(Event *event) {
    inner_pause(event);
    event->sqlstate = geterrcode();
    report_event(event);
}

static Text verb_of(CmdType operation) {
    switch (operation) {
    case CMD_INSERT:
        return text_of("INSERT ");
    case CMD_UPDATE:
        return text_of("UPDATE ");
    case CMD_DELETE:
        return text_of("DELETE ");
    case CMD_MERGE:
        return text_of("MERGE ");
    default:
        return text_of("SELECT ");
    }
}

void inner_end(Execution *execution) {
    if (execution->reported)
        return;
    execution->reported = true;
    Event *event = &execution->event;
    // The statements of a BEGIN ATOMIC body have no text.
    if (unlikely(event->text.len == 0)) {
        event->text = verb_of(execution->operation);
        event->flags |= RECORD_CUT;
    }
    report_event(event);
}

Execution *inner_new(void) {
    if (unlikely(dlist_is_empty(&spare)))
        return MemoryContextAlloc(TopMemoryContext, sizeof(Execution));
    return dlist_container(Execution, node, dlist_pop_head_node(&spare));
}

void inner_discard(Execution *execution) {
    dlist_push_head(&spare, &execution->node);
}

// After an abort the executor is not ended, and only a portal is sure to have the text still.
static void freed(void *arg) {
    Execution *execution = arg;
    if (execution->ran && !execution->reported) {
        if (!execution->in_portal)
            execution->event.text.len = 0;
        if (execution->running) {
            inner_pause(&execution->event);
            execution->event.sqlstate = inner_fatal_sqlstate;
        }
        inner_end(execution);
    }
    dlist_delete(&execution->node);
    inner_discard(execution);
}

void inner_follow(Execution *execution, QueryDesc *query) {
    execution->query = query;
    execution->operation = query->operation;
    execution->in_portal = ActivePortal && ActivePortal->visible &&
                           ActivePortal->sourceText == query->sourceText &&
                           ActivePortal->portalContext == CurrentMemoryContext;
    execution->ran = execution->running = execution->reported = false;
    execution->on_free = (MemoryContextCallback){.func = freed, .arg = execution};
    MemoryContextRegisterResetCallback(query->estate->es_query_cxt, &execution->on_free);
    dlist_push_head(&followed, &execution->node);
}

Execution *inner_find(const QueryDesc *query) {
    dlist_iter iter;
    dlist_foreach (iter, &followed) {
        Execution *execution = dlist_container(Execution, node, iter.cur);
        if (execution->query == query)
            return execution;
    }
    return NULL;
}
