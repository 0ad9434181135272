#include "postgres.h"

#include "utils/guc.h"
#include "utils/memutils.h"

#include "clock.h"
#include "link.h"
#include "settings.h"
#include "shared.h"
#include "text.h"

#define LOOK_UP_EVERY (30 * SECOND)
#define RETRY_EVERY (2 * SECOND)
#define TICK_MS 250

static cmdstat_client *client;
// The settings that it was opened with.
static char *opened_with;
// When the client was last tried, or its name looked up, and how long that took.
static int64 tried_at, trying_took;
static bool failing;
static cmdstat_stats seen;
// The last one logged, so that a retry does not repeat it.
static char complaint[512];

static const char *service(void) {
    if (settings.service[0])
        return settings.service;
    return cluster_name && cluster_name[0] ? cluster_name : "postgres";
}

static char *describe_settings(void) {
    return psprintf("%s\n%s\n%s\n%d", settings.address, settings.key_file, service(),
                    settings.chunk_rate_kb);
}

static void complain(const char *error, const char *consequence) {
    failing = true;
    if (strcmp(error, complaint) == 0)
        return;
    strlcpy(complaint, error, sizeof complaint);
    ereport(WARNING, errcode(ERRCODE_CONFIG_FILE_ERROR), errmsg("cmdstat: %s", error),
            errdetail("%s", consequence),
            errhint("Check cmdstat.address and cmdstat.key_file, and reload the configuration."));
}

static void open_client(void) {
    char error[sizeof complaint];
    cmdstat_options options = {
        .size = sizeof options,
        .address = settings.address,
        .key_file = settings.key_file,
        .flags = CMDSTAT_THREADLESS,
        .chunk_rate = (uint64)settings.chunk_rate_kb * 1024,
    };
    client = cmdstat_open(&options, error, sizeof error);
    if (!client) {
        complain(error, "Nothing is sent, and statements are counted as lost.");
        return;
    }
    MemoryContext outer = MemoryContextSwitchTo(TopMemoryContext);
    opened_with = describe_settings();
    MemoryContextSwitchTo(outer);
    seen = (cmdstat_stats){0};
}

static void look_up(void) {
    char error[sizeof complaint];
    if (!cmdstat_resolve(client, error, sizeof error)) {
        complain(error, "The last good address, if there was one, stays in use.");
    } else if (complaint[0]) {
        complaint[0] = '\0';
        ereport(LOG, errmsg("cmdstat: sending again"));
    }
}

void link_maintain(void) {
    int64 now = clock_monotonic();
    // Nothing is forwarded during a look-up, so a slow resolver is asked seldom.
    int64 pause = Max(failing ? RETRY_EVERY : LOOK_UP_EVERY, 20 * trying_took);
    if (tried_at != 0 && now < tried_at + pause)
        return;
    failing = false;
    if (!client)
        open_client();
    if (client)
        look_up();
    tried_at = clock_monotonic();
    trying_took = tried_at - now;
}

bool link_is_stale(void) {
    // A key is rotated by changing its file.
    if (!client || settings.key_file[0] || getenv("CMDSTAT_KEY_FILE"))
        return true;
    char *now = describe_settings();
    bool changed = strcmp(now, opened_with) != 0;
    pfree(now);
    return changed;
}

static void pay_owed(void) {
    if (shared->owed > 0) {
        cmdstat_count_dropped(client, shared->owed);
        // This is no sign that the collector has moved.
        seen.dropped += shared->owed;
        shared->settled += shared->owed;
        shared->owed = 0;
    }
}

static void settle(bool closing) {
    cmdstat_stats now = {.size = sizeof now};
    cmdstat_get_stats(client, &now);
    uint64 settled = closing ? now.events : now.sent + now.dropped;
    shared->settled += settled - (seen.sent + seen.dropped);
    failing |= now.dropped > seen.dropped;
    seen = now;
}

int link_tick(void) {
    if (!client)
        return TICK_MS;
    pay_owed();
    int wait = cmdstat_tick(client);
    settle(false);
    return wait;
}

void link_close(void) {
    tried_at = 0;
    if (!client)
        return;
    pay_owed();
    settle(true);
    cmdstat_close(client);
    client = NULL;
    if (opened_with)
        pfree(opened_with);
    opened_with = NULL;
}

cmdstat_backend *link_backend(const Labels *labels, uint64 flags) {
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
