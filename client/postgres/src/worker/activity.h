// Reports what connections are doing, from the server's own status array. That costs the
// backends nothing, and sees the waits that come before any hook.
#pragma once

void activity_start(void);

bool activity_has_connections(void);

// Tells the client of each connection that has changed since the last look.
void activity_look(void);

// Lets go of the client's backends, before it is closed.
void activity_forget(void);
