#include "postgres.h"

#include <signal.h>

#include "access/parallel.h"
#include "access/xact.h"
#include "miscadmin.h"
#include "storage/ipc.h"
#include "storage/proc.h"

#include "connection.h"
#include "pending.h"
#include "plans.h"
#include "prepared.h"
#include "report.h"
#include "running.h"
#include "top.h"
#include "wait.h"

static void (*next_signal_handler)(int);

// This runs after the last transaction is aborted, and before the process gives up its PGPROC, and
// with it the slot.
static void on_disconnect(int code pg_attribute_unused(), Datum arg pg_attribute_unused()) {
    pending_flush();
    running_withdraw();
    prepared_release_all();
    plans_release_all();
    report_disconnect();
}

// A parallel worker has no connection of its own: it counts as part of its leader.
static void on_transaction_event(XactEvent event, void *arg pg_attribute_unused()) {
    static bool has_connected;
    if (event != XACT_EVENT_PRE_COMMIT || has_connected || !OidIsValid(MyDatabaseId) ||
        IsParallelWorker())
        return;
    has_connected = true;
    on_shmem_exit(on_disconnect, 0);
    report_connect_process();
}

void connection_install(void) {
    RegisterXactCallback(on_transaction_event, NULL);
}

// A statement locks its tables before the server calls any hook, so one that is blocked there has
// yet to be published. The worker then sends SIGUSR1, which every process of the server expects at
// any time. While a lock's wait event is set the process sleeps on its latch, so the handler
// interrupts nothing that it reads or writes.
static void on_signal(int signal) {
    int saved_errno = errno;
    if (MyProc && wait_is_for_lock(wait_of(MyProc)))
        top_publish_early();
    errno = saved_errno;
    next_signal_handler(signal);
}

static void handle_signal(void) {
    struct sigaction action;
    if (sigaction(SIGUSR1, NULL, &action) != 0 || action.sa_flags & SA_SIGINFO ||
        action.sa_handler == SIG_IGN || action.sa_handler == SIG_DFL)
        return;
    next_signal_handler = action.sa_handler;
    action.sa_handler = on_signal;
    sigaction(SIGUSR1, &action, NULL);
}

void connection_begin(const char *database, const char *user) {
    UnregisterXactCallback(on_transaction_event, NULL);
    top_has_client = true;
    on_shmem_exit(on_disconnect, 0);
    report_connect(database, user);
    if (settings.running_text_kb > 0)
        handle_signal();
}
