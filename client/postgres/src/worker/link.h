// The worker's client of the collector.
#pragma once

#include "cmdstat.h"

#include "record.h"

// Opens the client if there is none, and looks up the collector's name, each when it is due.
// While the settings are unusable there is no client, and nothing is sent.
void link_maintain(void);

// After a reload: whether the client must be closed to follow the settings.
bool link_is_stale(void);

void link_close(void);

// NULL while there is no client. `flags` are those of cmdstat_labels.
cmdstat_backend *link_backend(const Labels *labels, uint64 flags);

// Tells the client of lost events, and lets it send. Returns in how many milliseconds to call
// again.
int link_tick(void);
