#include "postgres.h"

#include "tcop/pquery.h"
#include "utils/memutils.h"

#include "inner.h"
#include "report.h"

int inner_fatal_sqlstate = ERRCODE_ADMIN_SHUTDOWN;

// Ended executions are reused, so that only a new depth of nesting or a further cursor allocates.
static dlist_head free_list = DLIST_STATIC_INIT(free_list);

void inner_begin(Event *event, Text text, uint64 query_id, bool nested) {
    event->text = text;
    event->text_id = 0;
    event->parameters = text_of("");
    event->user = NULL;
    cost_clear(&event->cost);
    event->shape = event->plan_id = 0;
    event->rows = 0;
    event->query_id = query_id;
    event->end = 0;
    event->sqlstate = 0;
    event->flags = RECORD_MONOTONIC | (nested ? RECORD_NESTED : 0);
    event->quoting = QUOTING_UNKNOWN;
    if (!nested)
        report_update_labels();
}

COLD_PATH void inner_fail(InnerEvent *inner) {
    inner_pause(inner);
    inner->event.sqlstate = geterrcode();
    report_event(&inner->event);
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
    Event *event = &execution->inner.event;
    // The server keeps no text for the statements of a BEGIN ATOMIC or RETURN body.
    if (unlikely(event->text.len == 0)) {
        event->text = verb_of(execution->operation);
        event->flags |= RECORD_CUT;
    }
    report_event(event);
}

Execution *inner_new(void) {
    if (unlikely(dlist_is_empty(&free_list)))
        return MemoryContextAllocExtended(TopMemoryContext, sizeof(Execution), MCXT_ALLOC_NO_OOM);
    return dlist_container(Execution, node, dlist_pop_head_node(&free_list));
}

void inner_discard(Execution *execution) {
    dlist_push_head(&free_list, &execution->node);
}

// After an abort the executor is not ended, and its source text may have been freed already.
static void on_executor_freed(void *arg) {
    Execution *execution = arg;
    if (execution->ran && !execution->reported) {
        if (!execution->owns_text)
            execution->inner.event.text.len = 0;
        if (execution->running) {
            inner_pause(&execution->inner);
            execution->inner.event.sqlstate = inner_fatal_sqlstate;
        }
        inner_end(execution);
    }
    inner_discard(execution);
}

// A cursor outlives the statement that opened it, so it keeps its own role and text. The text lies
// in the executor's memory, which is freed only after the callback.
static pg_noinline void detach_cursor(Execution *execution, MemoryContext memory) {
    Event *event = &execution->inner.event;
    report_pin_user(event, execution->user);
    char *copy = MemoryContextAllocExtended(memory, event->text.len, MCXT_ALLOC_NO_OOM);
    if (copy)
        event->text.ptr = memcpy(copy, event->text.ptr, event->text.len);
    execution->owns_text = copy != NULL;
}

void inner_track(Execution *execution, QueryDesc *query) {
    // Another extension's hook may run the plan without the standard executor.
    if (unlikely(!query->estate)) {
        inner_discard(execution);
        return;
    }
    execution->operation = query->operation;
    execution->owns_text = execution->ran = execution->running = execution->reported = false;
    if (ActivePortal && ActivePortal->visible && ActivePortal->sourceText == query->sourceText &&
        ActivePortal->portalContext == CurrentMemoryContext)
        detach_cursor(execution, query->estate->es_query_cxt);
    execution->on_free = (MemoryContextCallback){.func = on_executor_freed, .arg = execution};
    MemoryContextRegisterResetCallback(query->estate->es_query_cxt, &execution->on_free);
}

// An execution is found through the callback that it has registered on its executor's memory, so
// the cost does not depend on how many cursors are open.
Execution *inner_find(const QueryDesc *query) {
    if (unlikely(!query->estate))
        return NULL;
    for (const MemoryContextCallback *callback = query->estate->es_query_cxt->reset_cbs; callback;
         callback = callback->next) {
        if (callback->func == on_executor_freed)
            return callback->arg;
    }
    return NULL;
}
