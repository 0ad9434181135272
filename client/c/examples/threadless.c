// A host with its own event loop and no thread. Each line of standard input is a Redis command.
//
//     printf 'GET a\nSET a 1\n' | ./threadless

#define _POSIX_C_SOURCE 200809L
#include <cmdstat.h>
#include <poll.h>
#include <stdio.h>
#include <unistd.h>

int main(void) {
    char error[256];
    cmdstat_options options = {.size = sizeof options, .flags = CMDSTAT_THREADLESS};
    cmdstat_client *client = cmdstat_open(&options, error, sizeof error);
    if (!client) {
        fprintf(stderr, "%s\n", error);
        return 1;
    }
    cmdstat_labels labels = {.size = sizeof labels, .dialect = CMDSTAT_DIALECT_REDIS};
    cmdstat_backend *backend = cmdstat_backend_open(client, &labels);

    struct pollfd input = {.fd = STDIN_FILENO, .events = POLLIN};
    char bytes[4096], line[4096];
    size_t len = 0;
    for (;;) {
        // The tick sends what is due, and says how long the loop may sleep.
        if (poll(&input, 1, cmdstat_tick(client)) <= 0) {
            continue;
        }
        ssize_t got = read(STDIN_FILENO, bytes, sizeof bytes);
        if (got <= 0) {
            break;
        }
        for (ssize_t i = 0; i < got; i++) {
            if (bytes[i] == '\n') {
                cmdstat_start(backend, (cmdstat_text){line, len});
                // ... run it ...
                cmdstat_finish(backend, 1);
                len = 0;
            } else if (len < sizeof line) {
                line[len++] = bytes[i];
            }
        }
    }

    cmdstat_backend_close(backend);
    cmdstat_close(client);
    return 0;
}
