// The executor's hooks.

#include "postgres.h"

#include "executor/executor.h"
#include "tcop/pquery.h"

#include "hooks.h"
#include "inner.h"
#include "message.h"
#include "nesting.h"
#include "plans.h"
#include "report.h"
#include "settings.h"
#include "source.h"
#include "top.h"

static HOT_DATA ExecutorStart_hook_type next_start;
static HOT_DATA ExecutorRun_hook_type next_run;
static HOT_DATA ExecutorFinish_hook_type next_finish;
static ExecutorEnd_hook_type next_end;

// The last plan that was started as a top-level statement. The pointer is only compared, since the
// plan may have been freed.
static HOT_DATA const QueryDesc *top_level_query;

// The arguments of a call of ExecutorRun, or of ExecutorFinish if `is_run` is false.
typedef struct Step {
    bool is_run;
    ScanDirection direction;
    uint64 count;
    bool once;
} Step;

static Text text_of_plan(const QueryDesc *query) {
    // A cursor's plan has no offsets, so those of its DECLARE are applied to the portal's copy of
    // the source.
    const Utility *caller = nesting_caller();
    if (caller && caller->kind == T_DeclareCursorStmt && caller->text.len > 0 && ActivePortal &&
        ActivePortal->sourceText == query->sourceText &&
        strncmp(query->sourceText, caller->source, text_end(caller->text) - caller->source) == 0)
        return (Text){query->sourceText + (caller->text.ptr - caller->source), caller->text.len};
    const PlannedStmt *plan = query->plannedstmt;
    return source_statement(query->sourceText, plan->stmt_location, plan->stmt_len);
}

static WARM_PATH void on_end(QueryDesc *query) {
    Execution *execution = inner_find(query);
    if (execution) {
        if (unlikely(!execution->ran))
            execution->inner.event.end = clock_monotonic();
        inner_end(execution);
    }
    next_end(query);
}

static void start_inner(QueryDesc *query, int flags) {
    // Only inner statements need this hook, so a connection that has none is spared it.
    if (unlikely(!next_end)) {
        next_end = ExecutorEnd_hook ? ExecutorEnd_hook : standard_ExecutorEnd;
        ExecutorEnd_hook = on_end;
    }
    Execution *execution = inner_new();
    if (unlikely(!execution)) {
        report_lost();
        next_start(query, flags);
        return;
    }
    inner_begin(&execution->inner.event, text_of_plan(query), query->plannedstmt->queryId,
                nesting_is_nested());
    PG_TRY();
    { next_start(query, flags); }
    PG_CATCH();
    {
        // ExecutorStart checks privileges, so its errors are reported. It is too quick to be worth
        // two clock readings on success, so the event is timed only from here.
        inner_resume(&execution->inner);
        if (execution->inner.event.text.len > 0)
            inner_fail(&execution->inner);
        inner_discard(execution);
        PG_RE_THROW();
    }
    PG_END_TRY();
    inner_track(execution, query);
}

static WARM_PATH void start_not_top_level(QueryDesc *query, int flags) {
    if (query == top_level_query)
        top_level_query = NULL;
    // A plan that a rule has added cannot set the command tag, and is not reported by itself.
    if (nesting_owner(query->sourceText, true) == OWNER_ITSELF && query->plannedstmt->canSetTag &&
        !(flags & EXEC_FLAG_EXPLAIN_ONLY))
        start_inner(query, flags);
    else
        next_start(query, flags);
}

static HOT_PATH void on_start(QueryDesc *query, int flags) {
    if (unlikely(!nesting_is_top_level(query->sourceText))) {
        start_not_top_level(query, flags);
        return;
    }
    top_level_query = query;
    top_starts(ActivePortal);
    next_start(query, flags);
}

static pg_attribute_always_inline void call_next(QueryDesc *query, const Step *step) {
    if (!step->is_run)
        next_finish(query);
    else
#if PG_VERSION_NUM >= 180000
        next_run(query, step->direction, step->count);
#else
        next_run(query, step->direction, step->count, step->once);
#endif
}

static void call_nested(QueryDesc *query, const Step *step, Execution *execution) {
    nesting.depth++;
    PG_TRY();
    { call_next(query, step); }
    PG_CATCH();
    {
        nesting.depth--;
        if (execution) {
            inner_pause(&execution->inner);
            execution->running = false;
            execution->inner.event.sqlstate = geterrcode();
            inner_end(execution);
        }
        PG_RE_THROW();
    }
    PG_END_TRY();
    nesting.depth--;
}

static void step_inner(QueryDesc *query, const Step *step, Execution *execution) {
    if (!execution->ran && settings.track_plans)
        execution->inner.event.shape = plans_shape_of(query->plannedstmt);
    execution->ran = execution->running = true;
    inner_resume(&execution->inner);
    call_nested(query, step, execution);
    inner_pause(&execution->inner);
    execution->running = false;
    if (step->is_run)
        execution->inner.event.rows += query->estate->es_processed;
}

static void describe_top(const QueryDesc *query) {
    top_set_query_id(query->plannedstmt->queryId);
    if (unlikely(settings.track_parameters) && ActivePortal && ActivePortal->atStart)
        top_set_parameters(query->params);
}

static void step_top(QueryDesc *query, const Step *step) {
    const Utility *caller = nesting_caller();
    if (step->is_run && !caller)
        top_runs(ActivePortal);
    if (step->is_run && (!caller || caller->kind == T_ExecuteStmt))
        describe_top(query);
    if (step->is_run)
        top_runs_plan(query->plannedstmt);
    int64 began = settings.track_timing ? clock_monotonic() : 0;
    call_nested(query, step, NULL);
    if (began)
        top_count(EXEC_NS, clock_monotonic() - began);
}

// The step comes in registers, so that its callers need no room on the stack.
static WARM_PATH void step_with_accounting(QueryDesc *query, bool is_run, ScanDirection direction,
                                           uint64 count, bool once) {
    const Step *step = &(Step){is_run, direction, count, once};
    // This is the first hook of a commit that runs a cursor WITH HOLD to its end.
    if (nesting.depth == 0)
        message_text();
    Execution *execution = inner_find(query);
    if (execution)
        step_inner(query, step, execution);
    else if (nesting_owner(query->sourceText, true) == OWNER_TOP)
        step_top(query, step);
    else
        call_nested(query, step, NULL);
}

static pg_attribute_always_inline void take_step(QueryDesc *query, Step step) {
    if (unlikely(query != top_level_query) || unlikely(nesting.depth > 0) ||
        unlikely(settings.track_timing)) {
        step_with_accounting(query, step.is_run, step.direction, step.count, step.once);
        return;
    }
    if (step.is_run) {
        top_runs(ActivePortal);
        describe_top(query);
        top_runs_plan(query->plannedstmt);
    }
    nesting.depth = 1;
    call_next(query, &step);
    nesting.depth = 0;
}

#if PG_VERSION_NUM >= 180000
static HOT_PATH void on_run(QueryDesc *query, ScanDirection direction, uint64 count) {
    take_step(query, (Step){true, direction, count, false});
}
#else
static HOT_PATH void on_run(QueryDesc *query, ScanDirection direction, uint64 count, bool once) {
    take_step(query, (Step){true, direction, count, once});
}
#endif

static WARM_PATH void finish_writing(QueryDesc *query) {
    take_step(query, (Step){.is_run = false});
}

static HOT_PATH void on_finish(QueryDesc *query) {
    // ExecutorFinish has work only for a plan that writes: AFTER triggers, and the rest of a WITH.
    if (likely(query->operation == CMD_SELECT) && likely(!query->plannedstmt->hasModifyingCTE))
        next_finish(query);
    else
        finish_writing(query);
}

void executor_install(void) {
    next_start = ExecutorStart_hook ? ExecutorStart_hook : standard_ExecutorStart;
    next_run = ExecutorRun_hook ? ExecutorRun_hook : standard_ExecutorRun;
    next_finish = ExecutorFinish_hook ? ExecutorFinish_hook : standard_ExecutorFinish;
    ExecutorStart_hook = on_start;
    ExecutorRun_hook = on_run;
    ExecutorFinish_hook = on_finish;
}
