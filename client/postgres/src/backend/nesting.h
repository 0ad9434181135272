// Tells whose work a hook has been called for.
#pragma once

#include "nodes/plannodes.h"
#include "utils/portal.h"

#include "text.h"

// A utility statement that is running. Many run a plan of their own, such as EXPLAIN, COPY and
// EXECUTE, and that is no second statement.
typedef struct Utility {
    const char *source;
    Text text;
    NodeTag kind;
    Portal portal;
    bool top;
    int depth; // of the hooks that it calls
} Utility;

typedef struct Nesting {
    int depth; // the calls of the planner, the executor and utilities that are under way
    const Utility *utility;
} Nesting;

// The hooks spare the client's own statement a PG_TRY, so its error must zero this.
extern Nesting nesting;

typedef enum Owner {
    OWNER_NOBODY, // not reported, or part of a nested utility statement
    OWNER_TOP,    // the client's statement
    OWNER_ITSELF, // a statement for inner.h
} Owner;

// Whether the plan or the utility statement that is about to run is itself the client's.
bool nesting_is_clients(const char *source);

// For the plan or the utility statement that is about to run from this source.
Owner nesting_owner(const char *source, bool is_plan);

// Whether a statement that is its own owner counts as nested.
bool nesting_is_nested(void);

// The utility statement that called the hook directly, or NULL.
static inline const Utility *nesting_caller(void) {
    return nesting.utility && nesting.utility->depth == nesting.depth ? nesting.utility : NULL;
}
