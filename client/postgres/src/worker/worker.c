#include "postgres.h"

#include <dlfcn.h>

#include "miscadmin.h"
#include "postmaster/bgworker.h"
#include "postmaster/interrupt.h"
#include "storage/ipc.h"
#include "utils/guc.h"
#include "utils/wait_event.h"

#include "activity.h"
#include "blockers.h"
#include "clock.h"
#include "command.h"
#include "forward.h"
#include "process.h"
#include "samples.h"
#include "sender.h"
#include "shared.h"
#include "worker.h"

// The most that is forwarded before a pause of a millisecond. A backlog sent at full speed
// would overrun a collector with a stock receive buffer.
#define BURST (128 * 1024)
// The sleep while nobody is connected. The client needs a tick this often for its heartbeat.
#define IDLE_SLEEP_MS 1000
// Activity is reported at ticks. Those come every 250 ms, but far more often while a long text is
// sent, so reports are kept this far apart.
#define MIN_ACTIVITY_INTERVAL (200 * MILLISECOND)
// At shutdown, backends get this long to report their last statements.
#define SHUTDOWN_GRACE SECOND
#define DRAIN_POLL_MS 5

void worker_register(void) {
    BackgroundWorker worker = {
        .bgw_name = "cmdstat worker",
        .bgw_type = "cmdstat worker",
        .bgw_library_name = "cmdstat",
        .bgw_function_name = "cmdstat_worker_main",
        .bgw_flags = BGWORKER_SHMEM_ACCESS | BGWORKER_BACKEND_DATABASE_CONNECTION,
        .bgw_start_time = BgWorkerStart_ConsistentState,
        .bgw_restart_time = 1,
    };
    // The library may have been preloaded by its path, from where its name would not find it.
    Dl_info library;
    if (dladdr((void *)worker_register, &library) &&
        strlen(library.dli_fname) < sizeof worker.bgw_library_name)
        strcpy(worker.bgw_library_name, library.dli_fname);
    RegisterBackgroundWorker(&worker);
}

static void sleep_for(long milliseconds, uint32 wake_on) {
    pg_atomic_write_u32(&shared->wake_on, wake_on);
    (void)WaitLatch(MyLatch, WL_LATCH_SET | WL_TIMEOUT | WL_EXIT_ON_PM_DEATH, milliseconds,
                    PG_WAIT_EXTENSION);
    ResetLatch(MyLatch);
    pg_atomic_write_u32(&shared->wake_on, 0);
    CHECK_FOR_INTERRUPTS();
}

static void close_sender(void) {
    forward_close_backends();
    activity_close_backends();
    samples_close_backends();
    sender_close();
}

static void maintain_sender(void) {
    if (sender_resolve())
        close_sender();
    sender_open();
}

// This runs after an error too, so that the next worker starts from exact counts.
static void on_exit_worker(int code pg_attribute_unused(), Datum arg pg_attribute_unused()) {
    shared->worker = NULL;
    close_sender();
}

static void reload(void) {
    ConfigReloadPending = false;
    ProcessConfigFile(PGC_SIGHUP);
    if (sender_is_stale())
        close_sender();
}

// Pauses to protect the collector's receive buffer. But if the backends write more than a burst
// during a pause, the streams are sure to overflow, while the collector may well keep up. So enough
// of the following pauses are skipped to catch up.
static void pause_after_burst(void) {
    static int to_skip;
    if (to_skip > 0) {
        to_skip--;
        CHECK_FOR_INTERRUPTS();
        return;
    }
    int64 before = shared_blocks_waiting();
    sleep_for(1, 0);
    int64 written = (shared_blocks_waiting() - before) * BLOCK_SIZE;
    if (before > shared->pool_size / 8)
        to_skip = 2 * written / BURST;
}

static void serve(void) {
    int64 tick_at = 0, activity_at = 0, last_work = 0;
    while (!ShutdownRequestPending) {
        if (ConfigReloadPending)
            reload();
        maintain_sender();
        size_t moved = sender_awaits_address() ? 0 : forward(BURST);
        int64 now = clock_monotonic();
        bool found_active = samples_take_if_due(now);
        if (moved > 0 || found_active || process_has_clients())
            last_work = now;
        // Report just before a tick is due, so that the tick sends the result.
        if (now + MILLISECOND >= tick_at && now >= activity_at) {
            activity_report();
            activity_at = now + MIN_ACTIVITY_INTERVAL;
        }
        int wait = sender_tick();
        tick_at = clock_monotonic() + wait * MILLISECOND;

        if (moved >= BURST) {
            pause_after_burst();
        } else if (now - last_work > SECOND && wait >= 100) {
            sleep_for(IDLE_SLEEP_MS, WAKE_ON_BACKLOG | WAKE_ON_CONNECTION);
            samples_restart_clock();
        } else {
            sleep_for(samples_limit_sleep(wait), WAKE_ON_BACKLOG);
        }
    }
}

// Forwards the last events. A shutdown ends the backends at the same moment as the worker, so it
// waits for them. If only the worker was told to end, their later events wait for the next worker.
static void drain(void) {
    int64 deadline = clock_monotonic() + SHUTDOWN_GRACE;
    for (maintain_sender(); sender_awaits_address(); maintain_sender()) {
        if (clock_monotonic() > deadline)
            return;
        sleep_for(DRAIN_POLL_MS, 0);
    }
    for (;;) {
        bool connected = process_has_clients();
        bool emptied = forward(BURST) < BURST;
        int64 late = clock_monotonic() - deadline;
        if ((emptied && (!connected || late > 0)) || late > SHUTDOWN_GRACE)
            return;
        sender_tick();
        sleep_for(emptied ? DRAIN_POLL_MS : 1, 0);
    }
}

void cmdstat_worker_main(Datum arg pg_attribute_unused()) {
    pqsignal(SIGHUP, SignalHandlerForConfigReload);
    pqsignal(SIGTERM, SignalHandlerForShutdownRequest);
    pqsignal(SIGINT, SIG_IGN);
    BackgroundWorkerUnblockSignals();
    // Connecting to no database is enough to list the worker in pg_stat_activity.
    BackgroundWorkerInitializeConnection(NULL, NULL, 0);

    forward_start();
    activity_start();
    blockers_start();
    command_start();
    samples_start();
    before_shmem_exit(on_exit_worker, 0);
    shared->worker = MyLatch;
    serve();
    drain();
    // After an exit code of 0, the postmaster would never restart the worker.
    proc_exit(1);
}
