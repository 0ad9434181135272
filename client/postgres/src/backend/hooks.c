// Parse analysis and planning.

#include "postgres.h"

#include "optimizer/planner.h"
#include "parser/analyze.h"
#include "tcop/tcopprot.h"

#include "hooks.h"
#include "inner.h"
#include "nesting.h"
#include "report.h"
#include "settings.h"
#include "sql.h"
#include "top.h"

static post_parse_analyze_hook_type next_analysed;
static planner_hook_type next_plan;

static bool is_in_message(const char *source) {
    return top_has_client && nesting.depth == 0 && source && source == debug_query_string;
}

static EVERY_STATEMENT void analysed(ParseState *state, Query *query, JumbleState *jumble) {
    report_quoting();
    if (likely(is_in_message(state->p_sourcetext)))
        top_analysed(query);
    if (next_analysed)
        next_analysed(state, query, jumble);
}

// The planner's callers have no portal yet, so they are known by other signs than the executor's.
static Owner owner_of_planning(const char *source) {
    const Utility *caller = nesting_caller();
    if (caller && (caller->kind == T_ExecuteStmt || caller->source == source))
        return caller->top ? OWNER_TOP : OWNER_NOBODY;
    return is_in_message(source) ? OWNER_TOP : nesting_owner(source, true);
}

static APART PlannedStmt *plan_any(Query *query, const char *source, int options,
                                   ParamListInfo parameters) {
    Owner owner = owner_of_planning(source);
    int64 start = owner == OWNER_TOP && settings.track_timing ? clock_monotonic() : 0;
    // A statement that fails here never reaches the executor, where it would be counted.
    Event event;
    if (owner == OWNER_ITSELF) {
        inner_begin(&event, sql_located(source, query->stmt_location, query->stmt_len),
                    query->queryId, nesting_is_nested());
        inner_resume(&event);
    }

    PlannedStmt *volatile planned;
    nesting.depth++;
    PG_TRY();
    { planned = next_plan(query, source, options, parameters); }
    PG_CATCH();
    {
        nesting.depth--;
        if (owner == OWNER_ITSELF && event.text.len > 0)
            inner_fail(&event);
        PG_RE_THROW();
    }
    PG_END_TRY();
    nesting.depth--;
    if (start)
        top_count(PLAN_NS, clock_monotonic() - start);
    return planned;
}

static EVERY_STATEMENT PlannedStmt *plan(Query *query, const char *source, int options,
                                         ParamListInfo parameters) {
    if (unlikely(!is_in_message(source) || settings.track_timing))
        return plan_any(query, source, options, parameters);
    nesting.depth = 1;
    PlannedStmt *planned = next_plan(query, source, options, parameters);
    nesting.depth = 0;
    return planned;
}

void hooks_install(void) {
    next_analysed = post_parse_analyze_hook;
    post_parse_analyze_hook = analysed;
    next_plan = planner_hook ? planner_hook : standard_planner;
    planner_hook = plan;
    executor_install();
    utility_install();
}
