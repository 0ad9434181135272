// The hooks for parse analysis, planning and function look-ups.

#include "postgres.h"

#include "fmgr.h"
#include "optimizer/planner.h"
#include "parser/analyze.h"

#include "hooks.h"
#include "inner.h"
#include "message.h"
#include "nesting.h"
#include "plans.h"
#include "report.h"
#include "running.h"
#include "settings.h"
#include "source.h"
#include "top.h"

static HOT_DATA post_parse_analyze_hook_type next_analyse;
static HOT_DATA planner_hook_type next_plan;
static needs_fmgr_hook_type next_function_lookup;

static bool is_in_message(const char *source) {
    return nesting.depth == 0 && source == message_text() && source;
}

static HOT_PATH void on_analysed(ParseState *state, Query *query, JumbleState *jumble) {
    // This is a simple query's first hook. If other processes have run since the last, each page
    // that the later hooks touch would cost a wait of its own.
    running_prefetch();
    plans_prefetch();
    report_quoting();
    source_analysed(state->p_sourcetext, query);
    if (likely(is_in_message(state->p_sourcetext)))
        top_analysed(query);
    if (next_analyse)
        next_analyse(state, query, jumble);
}

// `nesting_owner` recognises the top-level statement by its portal, which does not exist yet during
// planning. So the source is compared with the message's text instead.
static Owner owner_of_planning(const char *source) {
    const Utility *caller = nesting_caller();
    if (caller && (caller->kind == T_ExecuteStmt || caller->source == source))
        return caller->top ? OWNER_TOP : OWNER_NOBODY;
    return is_in_message(source) ? OWNER_TOP : nesting_owner(source, true);
}

static WARM_PATH PlannedStmt *plan_with_accounting(Query *query, const char *source, int options,
                                                   ParamListInfo parameters) {
    Owner owner = owner_of_planning(source);
    if (owner == OWNER_TOP)
        top_publish();
    int64 start = owner == OWNER_TOP && settings.track_timing ? clock_monotonic() : 0;
    // A statement that fails here never reaches the executor, where it would be counted.
    InnerEvent inner;
    if (owner == OWNER_ITSELF) {
        inner_begin(&inner.event, source_statement(source, query->stmt_location, query->stmt_len),
                    query->queryId, nesting_is_nested());
        inner_resume(&inner);
    }

    PlannedStmt *volatile planned;
    nesting.depth++;
    PG_TRY();
    { planned = next_plan(query, source, options, parameters); }
    PG_CATCH();
    {
        nesting.depth--;
        if (owner == OWNER_ITSELF && inner.event.text.len > 0)
            inner_fail(&inner);
        PG_RE_THROW();
    }
    PG_END_TRY();
    nesting.depth--;
    plans_planned(planned);
    if (start)
        top_count(PLAN_NS, clock_monotonic() - start);
    return planned;
}

static HOT_PATH PlannedStmt *on_plan(Query *query, const char *source, int options,
                                     ParamListInfo parameters) {
    if (unlikely(!is_in_message(source) || settings.track_timing))
        return plan_with_accounting(query, source, options, parameters);
    top_publish();
    nesting.depth = 1;
    PlannedStmt *planned = next_plan(query, source, options, parameters);
    nesting.depth = 0;
    plans_planned(planned);
    return planned;
}

// The server calls this when it looks up a function that is not built in. Such a function can run
// before any other hook: in a domain's check at Bind, a deferred trigger or a fast-path call.
static bool on_function_lookup(Oid function) {
    message_text();
    return next_function_lookup && next_function_lookup(function);
}

void hooks_install(void) {
    next_function_lookup = needs_fmgr_hook;
    needs_fmgr_hook = on_function_lookup;
    next_analyse = post_parse_analyze_hook;
    post_parse_analyze_hook = on_analysed;
    next_plan = planner_hook ? planner_hook : standard_planner;
    planner_hook = on_plan;
    executor_install();
    utility_install();
}
