// For the tests: a library that does what Citus does to some statements. While the setting
// foreign_source.text is not empty, every plan is started with that text as its source, and keeps
// the offsets of its real one.

#include "postgres.h"

#include "executor/executor.h"
#include "fmgr.h"
#include "utils/guc.h"

PG_MODULE_MAGIC;
void _PG_init(void);

static ExecutorStart_hook_type next_start;
static char *foreign_text;

static void start(QueryDesc *query, int flags) {
    if (foreign_text[0])
        query->sourceText = foreign_text;
    next_start(query, flags);
}

void _PG_init(void) {
    DefineCustomStringVariable("foreign_source.text", "Replaces the source text of plans.", NULL,
                               &foreign_text, "", PGC_USERSET, 0, NULL, NULL, NULL);
    next_start = ExecutorStart_hook ? ExecutorStart_hook : standard_ExecutorStart;
    ExecutorStart_hook = start;
}
