// Moves events from the backends' streams to the client library.
#pragma once

void forward_start(void);

// Forwards about `budget` bytes at most, and returns how many. The next call goes on with the
// next stream, so a busy backend starves no other.
size_t forward(size_t budget);

// Closes the client library's backends. Call it before `sender_close`.
void forward_close_backends(void);
