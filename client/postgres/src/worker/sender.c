#include "postgres.h"

#include "utils/guc.h"
#include "utils/memutils.h"

#include "clock.h"
#include "resolver.h"
#include "sender.h"
#include "settings.h"
#include "shared.h"
#include "text.h"

#define LOOK_UP_EVERY (30 * SECOND)
#define RETRY_EVERY (2 * SECOND)
#define TICK_MS 250
#define AWAIT_ADDRESS_MS 20

static cmdstat_client *client;
// The settings that the client was opened with.
static char *opened_with;
// When opening the client last failed, or 0.
static int64 open_failed_at;

// The look-ups of a HOST:PORT whose host is a name. The client is only ever given a numeric one.
static struct {
    char *target;               // NULL if the host is no name
    char address[ADDRESS_SIZE]; // the last good one, or empty
    int64 ended_at;             // 0 until the first has ended
    bool failed;                // whether the last one failed
} lookup;

// Whether the client has dropped events since the last look-up began.
static bool dropping;
static cmdstat_stats last_stats;
// The last warning that was logged, so that a retry does not repeat it.
static char last_warning[ERROR_SIZE];

static const char *service(void) {
    if (settings.service[0])
        return settings.service;
    return cluster_name && cluster_name[0] ? cluster_name : "postgres";
}

static char *describe_settings(void) {
    return psprintf("%s\n%s\n%s\n%d", settings.address, settings.key_file, service(),
                    settings.chunk_rate_kb);
}

static void warn_once(const char *error, const char *consequence) {
    if (strcmp(error, last_warning) == 0)
        return;
    strlcpy(last_warning, error, sizeof last_warning);
    ereport(WARNING, errcode(ERRCODE_CONFIG_FILE_ERROR), errmsg("cmdstat: %s", error),
            errdetail("%s", consequence),
            errhint("Check cmdstat.address and cmdstat.key_file, and reload the configuration."));
}

static void note_recovery(void) {
    if (!last_warning[0] || !client || lookup.failed)
        return;
    last_warning[0] = '\0';
    ereport(LOG, errmsg("cmdstat: sending again"));
}

// Empty for the client library's default, which is numeric.
static const char *configured_address(void) {
    const char *variable = getenv("CMDSTAT_ADDRESS");
    return settings.address[0] || !variable ? settings.address : variable;
}

// Forgets the look-ups of a name that is no longer configured.
static void follow_address_setting(void) {
    const char *target = configured_address();
    if (lookup.target && strcmp(lookup.target, target) == 0)
        return;
    resolver_cancel();
    if (lookup.target)
        pfree(lookup.target);
    memset(&lookup, 0, sizeof lookup);
    if (resolver_is_needed(target))
        lookup.target = MemoryContextStrdup(TopMemoryContext, target);
}

bool sender_resolve(void) {
    // A change of the setting has closed the client.
    if (!client)
        follow_address_setting();
    if (!lookup.target)
        return false;
    int64 now = clock_monotonic();
    int64 period = dropping || lookup.failed ? RETRY_EVERY : LOOK_UP_EVERY;
    if (!resolver_is_running() && (lookup.ended_at == 0 || now >= lookup.ended_at + period)) {
        dropping = false;
        resolver_start(lookup.target, lookup.address);
    }

    Resolution result;
    if (!resolver_poll(&result))
        return false;
    lookup.ended_at = now;
    lookup.failed = !result.address[0];
    if (lookup.failed) {
        warn_once(result.error, "The last good address, if there was one, stays in use.");
        return false;
    }
    note_recovery();
    bool moved = strcmp(result.address, lookup.address) != 0;
    strlcpy(lookup.address, result.address, sizeof lookup.address);
    return moved;
}

bool sender_awaits_address(void) {
    return lookup.target && lookup.ended_at == 0;
}

void sender_open(void) {
    if (client || (lookup.target && !lookup.address[0]) ||
        (open_failed_at != 0 && clock_monotonic() < open_failed_at + RETRY_EVERY))
        return;
    char error[ERROR_SIZE];
    cmdstat_options options = {
        .size = sizeof options,
        .address = lookup.target ? lookup.address : configured_address(),
        .key_file = settings.key_file,
        .flags = CMDSTAT_THREADLESS | CMDSTAT_NO_SAMPLING,
        .chunk_rate = (uint64)settings.chunk_rate_kb * 1024,
    };
    client = cmdstat_open(&options, error, sizeof error);
    if (!client) {
        open_failed_at = clock_monotonic();
        warn_once(error, "Nothing is sent, and statements are counted as lost.");
        return;
    }
    MemoryContext outer = MemoryContextSwitchTo(TopMemoryContext);
    opened_with = describe_settings();
    MemoryContextSwitchTo(outer);
    last_stats = (cmdstat_stats){0};
    note_recovery();
}

bool sender_is_stale(void) {
    // With a key, every reload reopens the client, since the file may hold a new key.
    if (!client || settings.key_file[0] || getenv("CMDSTAT_KEY_FILE"))
        return true;
    char *now = describe_settings();
    bool changed = strcmp(now, opened_with) != 0;
    pfree(now);
    return changed;
}

static void report_losses(void) {
    if (shared->unreported_losses > 0) {
        cmdstat_count_dropped(client, shared->unreported_losses);
        // These drops were not refused by the network, so they must not hasten the next look-up.
        last_stats.dropped += shared->unreported_losses;
        shared->accounted_events += shared->unreported_losses;
        shared->unreported_losses = 0;
    }
}

static void update_accounted(bool closing) {
    cmdstat_stats now = {.size = sizeof now};
    cmdstat_get_stats(client, &now);
    uint64 accounted = closing ? now.events : now.sent + now.dropped;
    shared->accounted_events += accounted - (last_stats.sent + last_stats.dropped);
    dropping |= now.dropped > last_stats.dropped;
    last_stats = now;
}

int sender_tick(void) {
    if (!client)
        return sender_awaits_address() ? AWAIT_ADDRESS_MS : TICK_MS;
    report_losses();
    int wait = cmdstat_tick(client);
    update_accounted(false);
    return wait;
}

void sender_close(void) {
    open_failed_at = 0;
    if (!client)
        return;
    report_losses();
    update_accounted(true);
    cmdstat_close(client);
    client = NULL;
    if (opened_with)
        pfree(opened_with);
    opened_with = NULL;
}

cmdstat_backend *sender_open_backend(const Labels *labels, uint64 flags) {
    if (!client)
        return NULL;
    cmdstat_labels all = {
        .size = sizeof all,
        .service = text_of(service()),
        .database = text_of(labels->database),
        .user = text_of(labels->user),
        .application = text_of(labels->application),
        .pid = labels->pid,
        .dialect = CMDSTAT_DIALECT_POSTGRES,
        .flags = flags | (labels->backslash_escapes ? CMDSTAT_BACKSLASH_ESCAPES : 0),
    };
    return cmdstat_backend_open(client, &all);
}
