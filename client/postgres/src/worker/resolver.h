// Looks up the collector's host name on a thread, since getaddrinfo cannot be interrupted, and
// DROP DATABASE and a shutdown both wait for the worker. The thread calls nothing of the server's.
#pragma once

// Fits "[IPv6%scope]:port".
#define ADDRESS_SIZE 96
#define ERROR_SIZE 512

typedef struct Resolution {
    char address[ADDRESS_SIZE]; // a numeric HOST:PORT, or empty if the look-up failed
    char error[ERROR_SIZE];
} Resolution;

// Whether the host of this HOST:PORT is a name. If not, it is numeric or malformed.
bool resolver_is_needed(const char *target);

// Starts a look-up, in place of any that runs. The `current` address is preferred while the name
// still has it, so that one collector gets all of the server's events.
void resolver_start(const char *target, const char *current);

bool resolver_is_running(void);

// Takes the result of the look-up, once, if it has ended.
bool resolver_poll(Resolution *result);

// Discards the result of a look-up that runs.
void resolver_cancel(void);
