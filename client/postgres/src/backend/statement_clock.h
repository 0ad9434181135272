// Divides a connection's time and resource usage into spans, each of which is charged to one
// statement. A span begins when a message arrives, or where the previous span of the same message
// ended, so the client's pauses between messages belong to no span.
#pragma once

#include "event.h"

// Ends the current span, adds it to the event's cost, and sets the event's end time.
void statement_clock_charge(Event *event);

// Lets the current span continue through the Sync that follows, which saves a clock reading.
void statement_clock_keep_running(void);

// Lets the span continue through a Describe or an Execute that has arrived already. Unlike a Sync,
// these change the server's time of arrival.
void statement_clock_continue(void);

// Discards the current span, so that no statement is charged for it.
void statement_clock_skip(void);

// A cheaper `statement_clock_skip`, for use directly after `statement_clock_charge`.
void statement_clock_stop(void);

// Whether a message has arrived since the last span ended. Sync and Flush do not count as one.
bool statement_clock_in_new_message(void);
