// Decides which statement a call of a hook belongs to.
#pragma once

#include "nodes/plannodes.h"
#include "utils/portal.h"

#include "text.h"

// A utility statement that is running. Many run a plan of their own, such as EXPLAIN, COPY and
// EXECUTE, and that plan is not counted as a second statement.
typedef struct Utility {
    const char *source;
    Text text;
    NodeTag kind;
    Portal portal;
    bool top;
    int depth; // `nesting.depth` in the hooks that it calls directly
} Utility;

typedef struct Nesting {
    int depth; // the calls of the planner, the executor and utilities that are under way
    const Utility *utility;
} Nesting;

// To save time, the hooks use no PG_TRY around a top-level statement. So this must be zeroed when
// an error reaches the client.
extern Nesting nesting;

typedef enum Owner {
    OWNER_NOBODY, // not reported, or part of a nested utility statement
    OWNER_TOP,    // the client's statement
    OWNER_ITSELF, // an inner statement, with an event of its own
} Owner;

// Whether the plan or the utility statement that is about to run is the top-level statement.
bool nesting_is_top_level(const char *source);

// The owner of the plan or the utility statement that is about to run from this source.
Owner nesting_owner(const char *source, bool is_plan);

// Whether an inner statement that starts now counts as nested.
bool nesting_is_nested(void);

// The utility statement that called the hook directly, or NULL.
static inline const Utility *nesting_caller(void) {
    return nesting.utility && nesting.utility->depth == nesting.depth ? nesting.utility : NULL;
}
