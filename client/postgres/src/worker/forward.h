// Moves events from the backends' streams to the client.
#pragma once

void forward_start(void);

// Forwards about `budget` bytes at most, and returns how many. The next call goes on with the
// next stream, so a busy backend starves no other.
size_t forward(size_t budget);

// Lets go of the client's backends, before it is closed.
void forward_forget(void);
