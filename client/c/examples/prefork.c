// A pre-forking server. The parent opens the client once; each worker opens a backend, and closes
// the client before it exits. The parent also plays the users, and sends a thousand requests.

#define _POSIX_C_SOURCE 200809L
#include <cmdstat.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

enum { WORKERS = 4, REQUESTS = 1000 };

static void work(cmdstat_client *client, int requests) {
    cmdstat_labels labels = {
        .size = sizeof labels,
        .service = cmdstat_str("web"),
        .dialect = CMDSTAT_DIALECT_HTTP,
    };
    cmdstat_backend *backend = cmdstat_backend_open(client, &labels);

    char request[256];
    ssize_t len;
    while ((len = recv(requests, request, sizeof request, 0)) > 0) {
        cmdstat_start(backend, (cmdstat_text){request, (size_t)len});
        if (len > 4 && memcmp(request, "GET ", 4) == 0) {
            cmdstat_finish(backend, 1);
        } else {
            cmdstat_fail(backend, CMDSTAT_LITERAL("405"));
        }
    }
    cmdstat_backend_close(backend);
}

int main(void) {
    char error[256];
    cmdstat_client *client = cmdstat_open(NULL, error, sizeof error);
    if (!client) {
        // A NULL client discards its events, so the server runs on without statistics.
        fprintf(stderr, "%s\n", error);
    }
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET, 0, ends) != 0) {
        perror("socketpair");
        return 1;
    }

    for (int i = 0; i < WORKERS; i++) {
        pid_t pid = fork();
        if (pid < 0) {
            perror("fork");
            return 1;
        }
        if (pid == 0) {
            close(ends[0]);
            work(client, ends[1]);
            cmdstat_close(client);
            _exit(0);
        }
    }

    for (int id = 1; id <= REQUESTS; id++) {
        dprintf(ends[0], "%s /orders/%d", id % 100 ? "GET" : "DELETE", id);
    }
    close(ends[0]);
    int status, failed = 0;
    while (wait(&status) > 0) {
        failed |= status != 0;
    }
    cmdstat_close(client);
    return failed;
}
