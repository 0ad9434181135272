// Writes a backend's events and labels to its slot in shared memory.
// Apart from `report_update_user`, nothing here raises an error.
#pragma once

#include "event.h"

// Takes the slot for a client's connection, and enters it in the activity view.
void report_connect(const char *database, const char *user);

// Removes the connection from the activity view.
void report_disconnect(void);

// Hides the connection from the view, or shows it again, as cmdstat.track says.
void report_update_visibility(void);

// Labels later events with the current role. Call it when a top-level statement begins, and the
// one before has been reported. It may read the catalogs.
void report_update_user(void);

// The same for a client's connection, where the catalogs cannot be read, as during an error.
void report_update_user_without_catalogs(void);

// Gives an event that may outlast the current statement its own copy of the role's name.
void report_pin_user(Event *event, char copy[NAMEDATALEN]);

// How the server reads backslashes now. Call it whenever a text has been parsed, so that a
// change of the setting is noticed.
Quoting report_quoting(void);

// Appends the event, or its start, or counts it as lost.
void report_event(const Event *event);

// Counts an event that could not be measured as lost.
void report_lost(void);

// Whether `report_after_reply` has anything to do.
bool report_backlog_grew(void);

// Wakes the worker if a backlog has built up. Call it when the client has been sent its replies.
void report_after_reply(void);
