// Divides a connection's time and usage among its statements. A lap begins when a message
// arrives, or where the last lap in the same message ended, so the client's own pauses count
// for nothing.
#pragma once

#include "event.h"

// Adds the lap that ends now to the event's cost, and makes now its end.
void lap_end(Event *event);

// Lets the lap run on into the Sync that follows, which spares a reading of the clock.
void lap_extend(void);

// Charges nobody for what has been used since the last lap.
void lap_skip(void);

// Takes the place of `lap_skip` directly after `lap_end`, when nothing more has been used.
void lap_stop(void);

// Whether a message has arrived since the last lap. Sync and Flush do not count as one.
bool lap_in_new_message(void);
