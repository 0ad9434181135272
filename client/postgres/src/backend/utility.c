// The hook for utility statements, which are all those that the executor does not run.

#include "postgres.h"

#include "commands/prepare.h"
#include "tcop/pquery.h"
#include "tcop/utility.h"

#include "hooks.h"
#include "inner.h"
#include "nesting.h"
#include "prepared.h"
#include "report.h"
#include "source.h"
#include "sql.h"
#include "top.h"

static ProcessUtility_hook_type next_utility;

// The statement that an EXECUTE names. NULL for other statements, and if there is no such one.
static const CachedPlanSource *executed_by(const Node *statement) {
    if (!IsA(statement, ExecuteStmt))
        return NULL;
    const PreparedStatement *named =
        FetchPreparedStatement(((const ExecuteStmt *)statement)->name, false);
    return named ? named->plansource : NULL;
}

static void begin_top(const PlannedStmt *plan, ParamListInfo parameters) {
    top_runs(ActivePortal);
    top_set_query_id(plan->queryId);
    top_set_parameters(parameters);
    const CachedPlanSource *executed = executed_by(plan->utilityStmt);
    const Prepared *prepared = executed ? prepared_of_execute(executed) : NULL;
    if (prepared)
        top_executes(prepared->text, prepared->text_id);
    else if (executed)
        top_executes(prepared_query(executed), 0);
    top_publish();
}

static void begin_inner(InnerEvent *inner, const PlannedStmt *plan, Text text) {
    Event *event = &inner->event;
    const CachedPlanSource *executed = executed_by(plan->utilityStmt);
    Text prepared = executed ? prepared_query(executed) : text_of("");
    // The text is copied, since the query might deallocate itself.
    if (prepared.len > 0)
        text = (Text){pnstrdup(prepared.ptr, prepared.len), prepared.len};
    inner_begin(event, text, plan->queryId, nesting_is_nested());
    if (unlikely(text.len == 0)) {
        event->text = sql_verb(text_of(CreateCommandName(plan->utilityStmt)));
        event->flags |= RECORD_CUT;
    }
    inner_resume(inner);
}

// The plan may be freed before this returns, as by a ROLLBACK.
static void on_utility(PlannedStmt *plan, const char *source, bool read_only,
                       ProcessUtilityContext context, ParamListInfo parameters,
                       QueryEnvironment *environment, DestReceiver *receiver,
                       QueryCompletion *completion) {
    if (context == PROCESS_UTILITY_SUBCOMMAND || !source) {
        next_utility(plan, source, read_only, context, parameters, environment, receiver,
                     completion);
        return;
    }
    Owner owner = nesting_owner(source, false);
    Utility frame = {
        .source = source,
        .text = source_statement(source, plan->stmt_location, plan->stmt_len),
        .kind = nodeTag(plan->utilityStmt),
        .portal = ActivePortal,
        .top = owner == OWNER_TOP,
        .depth = nesting.depth + 1,
    };
    InnerEvent inner;
    if (owner == OWNER_TOP)
        begin_top(plan, parameters);
    else if (owner == OWNER_ITSELF)
        begin_inner(&inner, plan, frame.text);

    Nesting outer = nesting;
    nesting = (Nesting){frame.depth, &frame};
    PG_TRY();
    {
        next_utility(plan, source, read_only, context, parameters, environment, receiver,
                     completion);
    }
    PG_CATCH();
    {
        nesting = outer;
        if (owner == OWNER_ITSELF)
            inner_fail(&inner);
        PG_RE_THROW();
    }
    PG_END_TRY();
    nesting = outer;

    uint64 rows = completion ? completion->nprocessed : 0;
    if (owner == OWNER_TOP) {
        top_set_rows(rows);
    } else if (owner == OWNER_ITSELF) {
        inner_pause(&inner);
        inner.event.rows = rows;
        report_event(&inner.event);
    }
}

void utility_install(void) {
    next_utility = ProcessUtility_hook ? ProcessUtility_hook : standard_ProcessUtility;
    ProcessUtility_hook = on_utility;
}
