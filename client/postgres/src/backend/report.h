// A backend's way into its slot. Apart from `report_follow_user`, nothing here raises an error.
#pragma once

#include "event.h"

// Takes the slot for a client's connection, and enters it in the activity view.
void report_connect(const char *database, const char *user);

// Takes the connection out of the view for good.
void report_disconnect(void);

// Hides the connection from the view, or shows it again, as cmdstat.track says.
void report_follow_track(void);

// Labels later events with the current role. It may read the catalogs.
void report_follow_user(void);

// How the server reads backslashes now. Call it whenever a text has been parsed, so that a
// change of the setting is noticed.
Quoting report_quoting(void);

// Appends the event, or its start, or counts it as lost.
void report_event(const Event *event);

// Wakes the worker if much is waiting. Call it when the client has been sent its replies.
void report_replied(void);
