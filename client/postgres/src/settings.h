// The cmdstat.* settings.
#pragma once

typedef enum Track { TRACK_NONE, TRACK_TOP, TRACK_ALL } Track;

typedef struct Settings {
    int track;
    bool track_timing;
    bool track_parameters;
    bool track_plans;
    int running_text_kb;
    int sample_period_ms;
    char *address;
    char *key_file;
    char *service;
    int chunk_rate_kb;
    int buffer_kb;
} Settings;

extern Settings settings;

void settings_define(void);
