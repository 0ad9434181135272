// cmdstat for PostgreSQL.
//
//   backend/ ─▶ a stream per backend, in shared memory ─▶ worker/ ─UDP─▶ collector
//            ─▶ its running statement ──────────────────▶
//               the server's status array and locks ────▶
//
// The files beside this one are what the two sides share. Neither side includes the other.

#include "postgres.h"

#include "fmgr.h"
#include "miscadmin.h"
#include "tcop/tcopprot.h"

#include "backend/connection.h"
#include "backend/hooks.h"
#include "backend/wire.h"
#include "settings.h"
#include "shared.h"
#include "worker/worker.h"

#if PG_VERSION_NUM < 150000
#error "cmdstat needs PostgreSQL 15 or later"
#endif

#pragma GCC visibility push(default)
PG_MODULE_MAGIC;
void _PG_init(void);
#pragma GCC visibility pop

void _PG_init(void) {
    if (!process_shared_preload_libraries_in_progress) {
        // An error in session_preload_libraries would lock every user out.
        ereport(debug_query_string ? ERROR : WARNING,
                errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
                errmsg("cmdstat must be loaded through shared_preload_libraries"),
                errhint("Set shared_preload_libraries = 'cmdstat' in postgresql.conf, and restart "
                        "the server."));
        return;
    }
    settings_define();
    shared_install();
    hooks_install();
    connection_install();
    wire_install();
    worker_register();
}
