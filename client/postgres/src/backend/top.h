// The top-level statement, which a client is waiting for. The server's hooks say what it is. The
// replies that the server sends say when it is over, since no hook runs after a commit or an error.
#pragma once

#include "nodes/params.h"
#include "nodes/parsenodes.h"
#include "nodes/plannodes.h"
#include "utils/portal.h"

#include "event.h"

// Whether this process serves a client, whose top-level statements are reported from here.
extern bool top_has_client;

// Called by the hooks, for the top-level statement alone.
void top_analysed(const Query *query);
void top_starts(Portal portal);
void top_runs(Portal portal);
void top_set_query_id(uint64 query_id);
void top_runs_plan(const PlannedStmt *plan);
// The statement is an EXECUTE of this query, which is copied if it has no id, and ignored if empty.
void top_executes(Text query, TextId id);
void top_set_parameters(ParamListInfo parameters);
void top_set_rows(uint64 rows);
void top_count(Counter counter, uint64 amount);

// Publishes the statement as the running one, unless that has been done. Its text must have parsed.
void top_publish(void);
// Publishes the statement before any hook has seen it, if it has parsed. This is for a signal
// handler that has interrupted a wait for a lock.
void top_publish_early(void);

// Whether nothing has been analysed or run since the last statement or Bind ended.
bool top_is_between_statements(void);

// Call it before a prepared statement's text goes away.
void top_forget_text(TextId id);

// The first hook has been called in a message that has no text: a Sync or a fast-path call.
void top_textless_work(void);

// Called for the server's replies.
void top_parsed(void);
// `more_has_arrived`: the next message, which belongs to the same statement, follows with no pause.
void top_bound(bool more_has_arrived);
void top_described(bool more_has_arrived); // only after a Bind whose span has continued
void top_sent_row(void);
void top_suspended(bool sync_is_next);
void top_completed(uint64 rows, bool sync_is_next);
void top_was_empty(void);
void top_failed(int sqlstate, bool fatal);
void top_ready(bool in_transaction);
// The client asked for the replies so far, and has sent nothing more.
void top_flushed(void);
