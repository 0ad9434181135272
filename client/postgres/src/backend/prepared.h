// The connection's prepared statements whose texts are in the text store.
//
// A statement gets there at its second run. Its entry lies in the statement's own memory, and goes
// when the server frees that, so an address that is reused never leads to an old text.
#pragma once

#include "lib/ilist.h"
#include "utils/plancache.h"
#include "utils/portal.h"

#include "plans.h"
#include "record.h"
#include "text.h"

// How a statement is run. If PREPARE made it, the two ways report different parts of its source.
typedef enum PreparedUse { PREPARED_BY_BIND, PREPARED_BY_EXECUTE } PreparedUse;

typedef struct Prepared {
    const CachedPlanSource *source;
    Text text;      // in the source's query_string
    TextId text_id; // 0 while the store has not taken the text
    int generation; // of the generic plan that `plan` is for
    TopPlan plan;
    PreparedUse use;
    uint32 cache_index;
    uint32 runs_until_retry, failures;
    dlist_node node; // among those that have a text id
    MemoryContextCallback on_free;
} Prepared;

// The statement that a portal with a prepStmtName was bound from. NULL if its text is not in the
// store, or if the statement is gone.
Prepared *prepared_of_portal(Portal portal);

// Call it at a Bind, so that `prepared_of_portal` does not wait for memory at the Execute.
void prepared_prefetch(Portal portal);

// What is known of the plan that the statement's portal runs, or NULL if that is a custom plan.
TopPlan *prepared_plan(Prepared *prepared, Portal portal);

// The statement that an EXECUTE names, or NULL if its text is not in the store.
const Prepared *prepared_of_execute(const CachedPlanSource *source);

// The text under which an EXECUTE is reported. Empty if it is not known.
Text prepared_query(const CachedPlanSource *source);

// Gives up the connection's references to texts. Call it after its last event.
void prepared_release_all(void);
