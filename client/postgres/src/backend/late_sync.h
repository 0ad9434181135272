// The server does not note when a Sync arrives. One that had not arrived when the last statement
// ended may follow a pause, so its commit is timed from the first hook that it calls.
#pragma once

extern bool late_sync_is_expected;

void late_sync_expect(bool is_expected);

// The first hook has been called for the Sync.
void late_sync_commit_begins(void);

// How long the commit has taken, in whole microseconds like every other top-level duration.
int64 late_sync_commit_ns(void);
