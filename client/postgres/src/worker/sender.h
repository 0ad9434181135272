// The worker's instance of the client library, which sends to the collector.
#pragma once

#include "cmdstat.h"

#include "record.h"

// Starts a look-up of the collector's name when one is due, and takes its result. Returns whether
// the collector has moved, in which case the client must be closed.
bool sender_resolve(void);

// Opens the client if there is none and a try is due. While the settings are unusable there is no
// client, and nothing is sent.
void sender_open(void);

// Whether there is no client yet because the first look-up of a name is still running. Events
// should then wait in their streams.
bool sender_awaits_address(void);

// After a reload: whether the client must be closed to follow the settings.
bool sender_is_stale(void);

void sender_close(void);

// Opens a backend of the client, or returns NULL while there is no client.
// `flags` are those of cmdstat_labels.
cmdstat_backend *sender_open_backend(const Labels *labels, uint64 flags);

// Informs the client of lost events, and lets it send. Returns in how many milliseconds to call
// again.
int sender_tick(void);
