// Writes a backend's events and labels to its slot in shared memory.
// Apart from `report_update_labels` and `report_connect_process`, nothing here raises an error.
#pragma once

#include "event.h"
#include "shared.h"

// This process's slot, once it has connected or reported an event.
extern Slot *my_slot;

// Takes the slot for a client's connection, and enters it in the activity view.
void report_connect(const char *database, const char *user);

// Like report_connect, for a process that serves no client. Call it in a transaction.
void report_connect_process(void);

bool report_is_connected(void);

// Removes the connection from the activity view.
void report_disconnect(void);

// Hides the connection from the view, or shows it again, as cmdstat.track says.
void report_update_visibility(void);

// Labels later events with the current role and application. Call it when a top-level
// statement begins, and the one before has been reported. It may read the catalogs.
void report_update_labels(void);

// Updates a client connection's labels where the catalogs cannot be read, as during an error.
void report_update_labels_without_catalogs(void);

// Gives an event that may outlast the current statement its own copy of the role's name.
void report_pin_user(Event *event, char copy[NAMEDATALEN]);

// How the server reads backslashes now. Call it whenever a text has been parsed, so that a
// change of the setting is noticed.
Quoting report_quoting(void);

// Whether every text of this process has been parsed with standard_conforming_strings on.
bool report_quoting_is_standard(void);

// Appends the event, or its start, or counts it as lost.
void report_event(const Event *event);

// Counts an event that could not be measured as lost.
void report_lost(void);

// Whether `report_after_reply` has anything to do.
bool report_backlog_grew(void);

// Wakes the worker if a backlog has built up. Call it when the client has been sent its replies.
void report_after_reply(void);
