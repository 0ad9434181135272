// Samples what each active process waits for, every cmdstat.sample_period.
#pragma once

#include "cmdstat.h"

void samples_start(void);

// Takes the samples if they are due at this monotonic time. Returns whether it found any process
// active.
bool samples_take_if_due(int64 now);

// The sleep, in milliseconds, or less if samples are due sooner.
int samples_limit_sleep(int sleep);

// Keeps the next samples from standing for a sleep in which nobody was connected.
void samples_restart_clock(void);

// Call it for each event of a slot, with the backend that it was recorded for.
void samples_match_event(int number, cmdstat_backend *backend, const cmdstat_event *event);

// Closes the client library's backends. Call it before `sender_close`.
void samples_close_backends(void);
