// Reports three commands to $CMDSTAT_ADDRESS, or 127.0.0.1:5477.
//
//     cc basic.c $(pkg-config --cflags --libs cmdstat) -o basic

#include <cmdstat.h>
#include <stdio.h>

int main(void) {
    char error[256];
    cmdstat_client *client = cmdstat_open(NULL, error, sizeof error);
    if (!client) {
        fprintf(stderr, "%s\n", error);
        return 1;
    }
    cmdstat_labels labels = {.size = sizeof labels, .service = cmdstat_str("shop")};
    cmdstat_backend *backend = cmdstat_backend_open(client, &labels);

    cmdstat_start(backend, cmdstat_str("SELECT * FROM orders WHERE id = 7"));
    // ... run it ...
    cmdstat_finish(backend, 1);

    cmdstat_start(backend, cmdstat_str("SELECT * FROM odrers"));
    cmdstat_fail(backend, cmdstat_str("42P01"));

    // One that the program has timed by itself.
    cmdstat_counter counters[] = {{cmdstat_str("wal_bytes"), 2048}};
    cmdstat_event event = {
        .size = sizeof event,
        .command = cmdstat_str("DELETE FROM carts WHERE age > 30"),
        .duration_ns = 420000,
        .rows = 12,
        .counters = counters,
        .counters_len = 1,
    };
    cmdstat_record(backend, &event);

    cmdstat_backend_close(backend);
    cmdstat_close(client);
    return 0;
}
