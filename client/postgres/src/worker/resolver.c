#include "postgres.h"

#include <arpa/inet.h>
#include <netdb.h>
#include <pthread.h>
#include <signal.h>

#include "parser/scansup.h"
#include "port/atomics.h"

#include "resolver.h"

// Shared by the worker and one thread. The second of them to release it frees it.
typedef struct Lookup {
    pg_atomic_uint32 released;
    char host[NI_MAXHOST], port[NI_MAXSERV], current[ADDRESS_SIZE];
    char address[ADDRESS_SIZE];
    int status; // of getaddrinfo
} Lookup;

static Lookup *running;

static bool split(const char *target, char host[NI_MAXHOST], char port[NI_MAXSERV]) {
    while (scanner_isspace(*target))
        target++;
    const char *colon = strrchr(target, ':');
    if (!colon || colon == target)
        return false;
    strlcpy(host, target, Min(colon - target + 1, NI_MAXHOST));
    strlcpy(port, colon + 1, NI_MAXSERV);
    return true;
}

bool resolver_is_needed(const char *target) {
    char host[NI_MAXHOST], port[NI_MAXSERV];
    struct in_addr numeric;
    return split(target, host, port) && host[0] != '[' && inet_pton(AF_INET, host, &numeric) != 1;
}

// The server's snprintf keeps no state, so a thread may use it.
static void format_address(const struct addrinfo *found, const char *port, char *to) {
    char ip[INET6_ADDRSTRLEN];
    if (found->ai_family == AF_INET) {
        const struct sockaddr_in *v4 = (const struct sockaddr_in *)found->ai_addr;
        snprintf(to, ADDRESS_SIZE, "%s:%s", inet_ntop(AF_INET, &v4->sin_addr, ip, sizeof ip), port);
    } else {
        const struct sockaddr_in6 *v6 = (const struct sockaddr_in6 *)found->ai_addr;
        snprintf(to, ADDRESS_SIZE, "[%s%%%u]:%s",
                 inet_ntop(AF_INET6, &v6->sin6_addr, ip, sizeof ip), v6->sin6_scope_id, port);
    }
}

// After the current address comes IPv4, so that `localhost` finds a default collector.
static void choose_address(Lookup *lookup, const struct addrinfo *list) {
    int best = 0;
    for (const struct addrinfo *found = list; found; found = found->ai_next) {
        char address[ADDRESS_SIZE];
        format_address(found, lookup->port, address);
        int rank = strcmp(address, lookup->current) == 0 ? 3 : found->ai_family == AF_INET ? 2 : 1;
        if (rank > best) {
            best = rank;
            strlcpy(lookup->address, address, sizeof lookup->address);
        }
    }
}

static void release(Lookup *lookup) {
    if (pg_atomic_exchange_u32(&lookup->released, 1))
        free(lookup);
}

static void *look_up(void *arg) {
    Lookup *lookup = arg;
    struct addrinfo hints = {.ai_socktype = SOCK_DGRAM}, *list;
    lookup->status = getaddrinfo(lookup->host, NULL, &hints, &list);
    if (lookup->status == 0) {
        choose_address(lookup, list);
        freeaddrinfo(list);
    }
    release(lookup);
    return NULL;
}

// The thread inherits a mask that blocks every signal, so the server's handlers never run on it.
static bool spawn(Lookup *lookup) {
    sigset_t all, before;
    pthread_t thread;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    bool started = pthread_create(&thread, NULL, look_up, lookup) == 0;
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (started)
        pthread_detach(thread);
    return started;
}

void resolver_start(const char *target, const char *current) {
    resolver_cancel();
    running = calloc(1, sizeof *running);
    if (!running)
        ereport(ERROR, errcode(ERRCODE_OUT_OF_MEMORY), errmsg("out of memory"));
    pg_atomic_init_u32(&running->released, 0);
    split(target, running->host, running->port);
    strlcpy(running->current, current, sizeof running->current);
    if (!spawn(running)) {
        running->status = EAI_MEMORY;
        pg_atomic_write_u32(&running->released, 1);
    }
}

bool resolver_is_running(void) {
    return running != NULL;
}

bool resolver_poll(Resolution *result) {
    if (!running || !pg_atomic_read_u32(&running->released))
        return false;
    pg_read_barrier();
    strlcpy(result->address, running->address, sizeof result->address);
    snprintf(result->error, sizeof result->error, "cannot resolve \"%s\": %s", running->host,
             gai_strerror(running->status));
    resolver_cancel();
    return true;
}

void resolver_cancel(void) {
    if (running)
        release(running);
    running = NULL;
}
