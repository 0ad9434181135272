// Reports what connections are doing, and who blocks whom. The states come from the server's own
// status array, which costs the backends nothing.
#pragma once

void activity_start(void);

// Reports each connection that has changed since the last call.
void activity_report(void);

// Closes the client library's backends. Call it before `sender_close`.
void activity_close_backends(void);
