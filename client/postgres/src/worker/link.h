// The worker's client of the collector.
#pragma once

#include "cmdstat.h"

#include "record.h"

// Starts a look-up of the collector's name when one is due, and takes its result. Returns whether
// the collector has moved, in which case the client must be closed.
bool link_resolve(void);

// Opens the client if there is none and a try is due. While the settings are unusable there is no
// client, and nothing is sent.
void link_open(void);

// Whether there is no client yet because the first look-up of a name is still running. Events
// should then wait in their streams.
bool link_awaits_address(void);

// After a reload: whether the client must be closed to follow the settings.
bool link_is_stale(void);

void link_close(void);

// NULL while there is no client. `flags` are those of cmdstat_labels.
cmdstat_backend *link_backend(const Labels *labels, uint64 flags);

// Tells the client of lost events, and lets it send. Returns in how many milliseconds to call
// again.
int link_tick(void);
