// Finds a statement in the source text that the server passes along with it.
#pragma once

#include "nodes/parsenodes.h"

#include "text.h"

// An offset is checked by scanning the source up to it. Beyond this offset the scan is skipped
// for a statement that has just been analysed, or a long script would take quadratic time.
#define SOURCE_ALWAYS_SCANNED (16 * 1024)

void source_remember(const char *source, const Query *query);

// Call it for every statement that the server has analysed.
static inline void source_analysed(const char *source, const Query *query) {
    if (unlikely(query->stmt_location > SOURCE_ALWAYS_SCANNED))
        source_remember(source, query);
}

// The statement at a parse tree's or a plan's offsets. It is empty if those do not mark a
// statement in this source, as when Citus runs a plan with another statement's text.
Text source_statement(const char *source, int location, int len);
