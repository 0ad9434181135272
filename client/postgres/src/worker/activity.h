// Reports what connections are doing, from the server's own status array. That costs the
// backends nothing, and sees the waits that come before any hook.
#pragma once

void activity_start(void);

bool activity_has_connections(void);

// Reports each connection that has changed since the last sample.
void activity_sample(void);

// Closes the client library's backends. Call it before `sender_close`.
void activity_close_backends(void);
