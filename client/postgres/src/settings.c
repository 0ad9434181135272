#include "postgres.h"

#include "utils/guc.h"

#include "inlining.h"
#include "settings.h"

HOT_DATA Settings settings;

static const struct config_enum_entry tracks[] = {
    {"none", TRACK_NONE, false},
    {"top", TRACK_TOP, false},
    {"all", TRACK_ALL, false},
    {NULL, 0, false},
};

void settings_define(void) {
    DefineCustomEnumVariable("cmdstat.track", "Selects which statements are reported.", NULL,
                             &settings.track, TRACK_TOP, tracks, PGC_SUSET, 0, NULL, NULL, NULL);
    DefineCustomBoolVariable("cmdstat.track_timing", "Reports planning and executor time.", NULL,
                             &settings.track_timing, false, PGC_SUSET, 0, NULL, NULL, NULL);
    DefineCustomBoolVariable("cmdstat.track_parameters",
                             "Sends bind parameters, for the collector's statement log.", NULL,
                             &settings.track_parameters, false, PGC_SUSET, 0, NULL, NULL, NULL);
    DefineCustomBoolVariable("cmdstat.track_plans", "Reports the plan of each statement.", NULL,
                             &settings.track_plans, true, PGC_SUSET, 0, NULL, NULL, NULL);
    DefineCustomIntVariable("cmdstat.sample_period",
                            "Sets how often the waits of active backends are sampled.",
                            "0 turns sampling off.", &settings.sample_period_ms, 100, 0, 60000,
                            PGC_SIGHUP, GUC_UNIT_MS, NULL, NULL, NULL);

    // These two have no check hook. A refused value would leave the old one in force, and a
    // mistyped key file must stop the sending rather than let it go on in the clear.
    DefineCustomStringVariable("cmdstat.address", "Sets the collector's HOST:PORT.",
                               "Empty means $CMDSTAT_ADDRESS, or else 127.0.0.1:5477.",
                               &settings.address, "", PGC_SIGHUP, 0, NULL, NULL, NULL);
    DefineCustomStringVariable("cmdstat.key_file", "Sets the file whose key seals every datagram.",
                               "Empty means $CMDSTAT_KEY_FILE, or else no key.", &settings.key_file,
                               "", PGC_SIGHUP, GUC_SUPERUSER_ONLY, NULL, NULL, NULL);

    DefineCustomStringVariable("cmdstat.service", "Sets the service label of this server.",
                               "Empty means cluster_name, or else \"postgres\".", &settings.service,
                               "", PGC_SIGHUP, 0, NULL, NULL, NULL);
    DefineCustomIntVariable("cmdstat.chunk_rate", "Sets how much of long texts is sent a second.",
                            NULL, &settings.chunk_rate_kb, 24 << 10, 1 << 10, 1 << 20, PGC_SIGHUP,
                            GUC_UNIT_KB, NULL, NULL, NULL);
    DefineCustomIntVariable(
        "cmdstat.buffer_size", "Sets the shared memory in which events wait for the worker.",
        "A quarter as much again holds prepared statements and plans.", &settings.buffer_kb,
        32 << 10, 64, 1 << 20, PGC_POSTMASTER, GUC_UNIT_KB, NULL, NULL, NULL);
    DefineCustomIntVariable(
        "cmdstat.running_text_size",
        "Sets the shared memory in which each backend shows its running statement.",
        "With 0, activity and samples have only the text that pg_stat_activity has.",
        &settings.running_text_kb, 64, 0, 64, PGC_POSTMASTER, GUC_UNIT_KB, NULL, NULL, NULL);
    MarkGUCPrefixReserved("cmdstat");
}
