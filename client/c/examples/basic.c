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

    cmdstat_tag route = {cmdstat_str("route"), cmdstat_str("/orders/{id}")};
    cmdstat_start_tagged(backend, cmdstat_str("SELECT * FROM orders WHERE id = 7"), &route, 1);
    // ... run it ...
    cmdstat_finish(backend, 1);

    cmdstat_start(backend, cmdstat_str("SELECT * FROM odrers"));
    cmdstat_fail(backend, cmdstat_str("42P01"));

    // One that the program has timed by itself.
    cmdstat_plan *plan = cmdstat_plan_new(cmdstat_str("Delete on carts\n  Seq Scan on carts"));
    cmdstat_counter counters[] = {{cmdstat_str("wal_bytes"), 2048}};
    cmdstat_event event = {
        .size = sizeof event,
        .command = cmdstat_str("DELETE FROM carts WHERE age > 30"),
        .duration_ns = 420000,
        .rows = 12,
        .counters = counters,
        .counters_len = 1,
        .plan = plan,
    };
    cmdstat_record(backend, &event);
    cmdstat_plan_free(plan);

    cmdstat_backend_close(backend);
    cmdstat_close(client);
    return 0;
}
