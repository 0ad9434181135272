// Uses of the C library for c_library.rs, which names one in the first argument.

#define _POSIX_C_SOURCE 200809L
#include <assert.h>
#include <cmdstat.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#define T CMDSTAT_LITERAL

static cmdstat_client *client;
static cmdstat_backend *backend;

static cmdstat_stats stats(void) {
    cmdstat_stats stats = {.size = sizeof stats};
    cmdstat_get_stats(client, &stats);
    return stats;
}

static void report(cmdstat_labels labels, cmdstat_text command) {
    cmdstat_backend *other = cmdstat_backend_open(client, &labels);
    cmdstat_start(other, command);
    cmdstat_finish(other, 0);
    cmdstat_backend_close(other);
}

static void fields(void) {
    cmdstat_labels labels = {
        .size = sizeof labels, .service = T("s"), .database = T("d"), .user = T("u"), .pid = 42};
    cmdstat_backend *labelled = cmdstat_backend_open(client, &labels);
    cmdstat_counter counters[] = {{T("reads"), 3}, {T("writes"), 4}};
    cmdstat_event event = {
        .size = sizeof event,
        .command = {"SELECT a FROM t WHERE b = $1 and no further", 28},
        .duration_ns = 1234,
        .rows = 5,
        .error = T("57014"),
        .counters = counters,
        .counters_len = 2,
        .ended_unix_ns = 1700000000500000000,
        .query_id = 9,
        .parameters = T("$1 = 'seven'"),
        .flags = CMDSTAT_NESTED,
    };
    cmdstat_record(labelled, &event);
    cmdstat_backend_close(labelled);

    cmdstat_record(backend, &(cmdstat_event){.command = T("SELECT par"), .flags = CMDSTAT_CUT});
    cmdstat_count_dropped(client, 3);
    cmdstat_flush(client);
    assert(stats().events == 5 && stats().sent == 2 && stats().dropped == 3);
    assert(stats().incomplete == 1 && stats().datagrams > 0);
}

static void timers(void) {
    char text[] = "SELECT copied";
    cmdstat_start(backend, cmdstat_str(text));
    memset(text, 'x', sizeof text);
    cmdstat_finish(backend, 2);
    cmdstat_finish(backend, 100);

    cmdstat_prepared *prepared = cmdstat_prepare(T("SELECT prepared"));
    cmdstat_record(backend, &(cmdstat_event){.prepared = prepared, .rows = 1});
    cmdstat_start_prepared(backend, prepared);
    cmdstat_prepared_free(prepared);
    cmdstat_finish_with(backend, &(cmdstat_event){.command = T("ignored"), .rows = 6});

    size_t len = 100000;
    char *lengthy = memset(malloc(len), ' ', len);
    memcpy(lengthy, "SELECT", 6);
    memcpy(lengthy + len - 7, "lengthy", 7);
    cmdstat_start(backend, (cmdstat_text){lengthy, len});
    free(lengthy);
    cmdstat_finish(backend, 0);

    // One is ended by the next start, the other by the backend's close.
    cmdstat_start(backend, T("SELECT unfinished"));
    cmdstat_start(backend, T("SELECT unfinished"));
}

static void tags(void) {
    char route[] = "/cart";
    cmdstat_tag tags[] = {{T("route"), cmdstat_str(route)}, {T("job"), T("mail")}};
    cmdstat_counter counter = {T("reads"), 1};
    cmdstat_plan *plan = cmdstat_plan_new(T("Limit\n  Seq Scan on carts"));
    cmdstat_event event = {
        .size = sizeof event, .command = T("SELECT tagged"), .tags = tags, .tags_len = 1};
    cmdstat_record(backend, &event);
    event.tags_len = 2, event.counters = &counter, event.counters_len = 1, event.plan = plan;
    cmdstat_record(backend, &event);
    cmdstat_plan_free(plan);

    cmdstat_start_tagged(backend, T("SELECT tagged"), tags, 2);
    memcpy(route, "/home", 5);
    cmdstat_finish_with(backend, &(cmdstat_event){.size = sizeof event});

    cmdstat_prepared *prepared = cmdstat_prepare(T("SELECT tagged"));
    cmdstat_start_prepared_tagged(backend, prepared, tags, 1);
    cmdstat_finish(backend, 0);
    // These have no tags: the last ones do not linger, and the first release's struct has none.
    cmdstat_start_prepared(backend, prepared);
    cmdstat_finish(backend, 0);
    cmdstat_record(backend, &(cmdstat_event){.prepared = prepared, .tags = tags, .tags_len = 1});
    cmdstat_prepared_free(prepared);
}

static void wait_briefly(cmdstat_options options, cmdstat_text wait) {
    cmdstat_client *own = cmdstat_open(&options, NULL, 0);
    cmdstat_backend *waiting = cmdstat_backend_open(own, NULL);
    cmdstat_start(waiting, T("SELECT waiting"));
    cmdstat_set_wait(waiting, wait);
    nanosleep(&(struct timespec){.tv_nsec = 20000000}, NULL);
    cmdstat_finish(waiting, 0);
    cmdstat_backend_close(waiting);
    cmdstat_close(own);
}

static void samples(void) {
    cmdstat_options options = {.size = sizeof options, .sample_period_ns = 1000000};
    wait_briefly(options, T("IO"));
    options.flags = CMDSTAT_NO_SAMPLING;
    wait_briefly(options, T("unsampled"));
    cmdstat_event sample = {
        .size = sizeof sample, .command = T("SELECT waiting"), .duration_ns = 3000000000};
    cmdstat_record_sample(backend, &sample, T("Lock"));
}

static void dialects(void) {
    cmdstat_text quoted = T("SELECT \"word\"");
    report((cmdstat_labels){.user = T("mysql"), .dialect = CMDSTAT_DIALECT_MYSQL}, quoted);
    report((cmdstat_labels){.user = T("ansi"),
                            .dialect = CMDSTAT_DIALECT_MYSQL,
                            .flags = CMDSTAT_DOUBLE_QUOTED_NAMES},
           quoted);
    report((cmdstat_labels){.user = T("sqlite"), .dialect = CMDSTAT_DIALECT_SQLITE}, quoted);
    report((cmdstat_labels){.user = T("strings"),
                            .dialect = CMDSTAT_DIALECT_SQLITE,
                            .flags = CMDSTAT_DOUBLE_QUOTED_STRINGS},
           quoted);
    cmdstat_text escaped = T("SELECT 'a\\', word -- '");
    report((cmdstat_labels){.user = T("postgres")}, escaped);
    report((cmdstat_labels){.user = T("escapes"), .flags = CMDSTAT_BACKSLASH_ESCAPES}, escaped);
    report((cmdstat_labels){.user = T("plain"),
                            .dialect = CMDSTAT_DIALECT_MYSQL,
                            .flags = CMDSTAT_NO_BACKSLASH_ESCAPES},
           escaped);
    report((cmdstat_labels){.user = T("raw"), .dialect = CMDSTAT_DIALECT_RAW}, T("a 'word'"));
    report((cmdstat_labels){.user = T("unknown"), .dialect = 256 + 5}, T("a 'word'"));
}

static void call_all_with_nulls(cmdstat_client *c, cmdstat_backend *b) {
    cmdstat_text none = {NULL, 10};
    assert(cmdstat_tick(c) >= 0 && cmdstat_tick(c) <= 250 && cmdstat_resolve(c, NULL, 10));
    cmdstat_flush(c);
    cmdstat_count_dropped(c, 0);
    cmdstat_get_stats(c, NULL);
    cmdstat_backend_close(cmdstat_backend_open(c, NULL));
    cmdstat_record(b, NULL);
    cmdstat_record(b, &(cmdstat_event){.command = none, .error = none, .counters_len = 3});
    cmdstat_start(b, cmdstat_str(NULL));
    cmdstat_finish_with(b, NULL);
    cmdstat_start_prepared(b, NULL);
    cmdstat_fail(b, none);
    cmdstat_start(b, (cmdstat_text){"length of minus one", (size_t)-1});
    cmdstat_finish(b, 0);
    cmdstat_start_tagged(b, none, NULL, 3);
    cmdstat_start_prepared_tagged(b, NULL, &(cmdstat_tag){none, none}, 1);
    cmdstat_finish_with(b, &(cmdstat_event){.size = sizeof(cmdstat_event), .tags_len = 3});
    cmdstat_record_sample(b, NULL, none);
    cmdstat_set_activity(
        b, &(cmdstat_activity){.size = sizeof(cmdstat_activity), .blocked_by_len = 3});
    cmdstat_plan_free(cmdstat_plan_new(none));
    cmdstat_set_wait(b, none);
    cmdstat_set_in_transaction(b, true);
    cmdstat_set_activity(b, NULL);
    cmdstat_prepared_free(cmdstat_prepare(none));
}

static void bad_input(void) {
    call_all_with_nulls(NULL, NULL);
    call_all_with_nulls(client, backend);
    cmdstat_prepared_free(NULL);
    cmdstat_plan_free(NULL);
    cmdstat_close(NULL);

    cmdstat_counter counters[20];
    cmdstat_tag tags[20];
    for (int i = 0; i < 20; i++) {
        counters[i] = (cmdstat_counter){T("n\xff"), 1};
        tags[i] = (cmdstat_tag){T("k\xff"), T("v\xff")};
    }
    cmdstat_start_tagged(backend, T("SELECT tagged"), tags, 20);
    cmdstat_finish(backend, 0);
    cmdstat_set_wait(backend, T("\xff"));
    cmdstat_record(backend, &(cmdstat_event){.command = T("SELECT a\xff\0b"),
                                             .error = T("e\xff"),
                                             .counters = counters,
                                             .counters_len = 20});
}

static void sizes(void) {
    struct {
        cmdstat_event known;
        uint64_t added;
    } newer = {{.size = sizeof newer, .command = T("SELECT newer"), .rows = 1}, 7};
    cmdstat_record(backend, &newer.known);
    cmdstat_record(backend, &(cmdstat_event){.size = offsetof(cmdstat_event, rows),
                                             .command = T("SELECT older"),
                                             .rows = 1});

    struct {
        cmdstat_stats known;
        uint64_t added;
    } room = {{.size = sizeof room}, 7};
    cmdstat_get_stats(client, &room.known);
    assert(room.known.size == sizeof room && room.known.events == 2 && room.added == 7);
    cmdstat_stats older = {.size = offsetof(cmdstat_stats, sent), .sent = 99};
    cmdstat_get_stats(client, &older);
    assert(older.events == 2 && older.sent == 99);
}

static void activity(void) {
    cmdstat_set_in_transaction(backend, true);
    cmdstat_start(backend, T("SELECT started"));
    cmdstat_set_wait(backend, T("IO"));

    cmdstat_backend *hidden =
        cmdstat_backend_open(client, &(cmdstat_labels){.flags = CMDSTAT_UNLISTED});
    cmdstat_backend *told =
        cmdstat_backend_open(client, &(cmdstat_labels){.application = T("psql"), .pid = 42});
    cmdstat_set_activity(told, &(cmdstat_activity){.size = sizeof(cmdstat_activity),
                                                   .state = CMDSTAT_STATE_ACTIVE,
                                                   .waiting_ns = 500000000000,
                                                   .kind = T("worker"),
                                                   .client = T("::1"),
                                                   .blocked_by = (uint32_t[]){7, 8},
                                                   .blocked_by_len = 2,
                                                   .command = T("SELECT told"),
                                                   .wait = T("Lock"),
                                                   .running_ns = 1000000000000,
                                                   .transaction_ns = 2000000000000});
    getchar();
    cmdstat_backend_close(hidden);
    cmdstat_backend_close(told);
}

static void print_refusal(cmdstat_options options, size_t room) {
    char error[256];
    memset(error, '#', sizeof error);
    assert(!cmdstat_open(&options, NULL, 0) && !cmdstat_open(&options, error, room));
    assert(error[room] == '#');
    puts(error);
}

static void errors(void) {
    print_refusal((cmdstat_options){.address = "nowhere"}, 255);
    print_refusal((cmdstat_options){.key_file = "missing.key"}, 255);
    print_refusal((cmdstat_options){.address = "aé"}, 4);
}

static void version(void) {
    puts(cmdstat_version());
}

static void keyed(void) {
    cmdstat_options options = {.size = sizeof options,
                               .key_file = "key",
                               .max_datagram = 512,
                               .flags = CMDSTAT_THREADLESS,
                               .chunk_rate = 1 << 20};
    cmdstat_close(client);
    client = cmdstat_open(&options, NULL, 0);
    for (int i = 0; i < 100; i++) {
        report((cmdstat_labels){0}, T("SELECT sealed"));
    }
    // Small datagrams wait to be sent together.
    cmdstat_flush(client);
    assert(stats().datagrams >= 4);
    // Its client has closed, so this is dropped.
    cmdstat_record(backend, &(cmdstat_event){.command = T("SELECT late")});
}

#ifdef __GLIBC__
static _Thread_local long allocations;
void *__libc_malloc(size_t), *__libc_realloc(void *, size_t);
void *malloc(size_t size) {
    return allocations++, __libc_malloc(size);
}
void *realloc(void *block, size_t size) {
    return allocations++, __libc_realloc(block, size);
}

static void allocation(void) {
    cmdstat_close(client);
    client = cmdstat_open(&(cmdstat_options){.flags = CMDSTAT_THREADLESS}, NULL, 0);
    cmdstat_backend *own = cmdstat_backend_open(client, NULL);
    cmdstat_prepared *prepared = cmdstat_prepare(T("SELECT prepared"));
    cmdstat_counter counter = {T("reads"), 1};
    cmdstat_tag tag = {T("route"), T("/cart")};
    cmdstat_event rest = {.size = sizeof rest, .counters = &counter, .counters_len = 1};
    rest.tags = &tag, rest.tags_len = 1, rest.plan = cmdstat_plan_new(T("Seq Scan on carts"));
    for (int round = 0; round < 1000; round++) {
        long before = allocations;
        cmdstat_start_tagged(own, T("SELECT timed"), &tag, 1);
        cmdstat_fail(own, T("57014"));
        cmdstat_start_prepared(own, prepared);
        cmdstat_finish_with(own, &rest);
        assert((allocations > before) == (round == 0));
    }
    cmdstat_plan_free((cmdstat_plan *)rest.plan);
    cmdstat_prepared_free(prepared);
    cmdstat_backend_close(own);
}
#endif

#define CASE(name)                                                                                 \
    if (strcmp(argv[1], #name) == 0)                                                               \
    name(), ran = 1

int main(int argc, char **argv) {
    int ran = 0;
    char error[8] = "stale";
    client = cmdstat_open(NULL, error, sizeof error);
    assert(argc == 2 && client && !*error);
    backend = cmdstat_backend_open(client, NULL);
    CASE(fields);
    CASE(timers);
    CASE(tags);
    CASE(samples);
    CASE(dialects);
    CASE(bad_input);
    CASE(sizes);
    CASE(activity);
    CASE(errors);
    CASE(version);
    CASE(keyed);
#ifdef __GLIBC__
    CASE(allocation);
#endif
    cmdstat_backend_close(backend);
    cmdstat_close(client);
    return !ran;
}
