// cmdstat: reports a backend's commands to a collector, and never makes the backend wait.
//
// - Every pointer may be NULL. A NULL client or backend discards what it is given.
// - No function keeps a pointer that it was given.
// - Zero is the default of every field. Set `size` to the `sizeof` of its struct, so that
//   either side can be newer: cmdstat_event event = {.size = sizeof event, .rows = 1};
//   A `size` of 0 stands for the first release's struct, so later fields are then ignored.
// - Any thread may use a handle, and so may both sides of a fork. A signal handler may not.
// - Any call may change errno.


#ifndef CMDSTAT_H
#define CMDSTAT_H

// Generated from client/c/src by `UPDATE_HEADER=1 cargo test -p cmdstat-c`.

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

// A string literal as a cmdstat_text.
#ifdef __cplusplus
#define CMDSTAT_LITERAL(text) (cmdstat_text{"" text, sizeof(text) - 1})
#else
#define CMDSTAT_LITERAL(text) ((cmdstat_text){"" text, sizeof(text) - 1})
#endif

// In `cmdstat_options.flags`: start no thread. The host calls `cmdstat_tick` instead, and, if
// the address is a host name, `cmdstat_resolve` now and then.
#define CMDSTAT_THREADLESS 1

// In `cmdstat_options.flags`: take no samples, as suits a host that calls `cmdstat_record_sample`.
#define CMDSTAT_NO_SAMPLING 2

// PostgreSQL's SQL.
#define CMDSTAT_DIALECT_POSTGRES 0

// The SQL of MySQL and MariaDB.
#define CMDSTAT_DIALECT_MYSQL 1

// SQLite's SQL.
#define CMDSTAT_DIALECT_SQLITE 2

// Redis: grouped by command and subcommand.
#define CMDSTAT_DIALECT_REDIS 3

// `METHOD /path`: grouped without identifiers or query string.
#define CMDSTAT_DIALECT_HTTP 4

// The text as it is. Nothing in it is hidden.
#define CMDSTAT_DIALECT_RAW 5

// In `cmdstat_labels.flags`: keep the backend out of the activity view, as suits one that
// relays others' events.
#define CMDSTAT_UNLISTED 1

// A backslash escapes in ordinary strings, as with `standard_conforming_strings = off`.
#define CMDSTAT_BACKSLASH_ESCAPES 2

// It does not, as with MySQL's `NO_BACKSLASH_ESCAPES`.
#define CMDSTAT_NO_BACKSLASH_ESCAPES 4

// "text" is a string, as in some SQLite programs.
#define CMDSTAT_DOUBLE_QUOTED_STRINGS 8

// "text" is a name, as with MySQL's `ANSI_QUOTES`.
#define CMDSTAT_DOUBLE_QUOTED_NAMES 16

// The most tags on one event. Any more are ignored.
#define CMDSTAT_MAX_TAGS 8

// The most counters on one event. Any more are ignored.
#define CMDSTAT_MAX_COUNTERS 16

// In the `flags` of an event or of activity: the host has only the start of the command.
// Such an event is counted apart from whole commands, and marked incomplete.
#define CMDSTAT_CUT 1

// In `cmdstat_event.flags`: it ran inside another command. Nested commands have groups of their
// own, and their time is not added to the total.
#define CMDSTAT_NESTED 2

// Waiting for a command.
#define CMDSTAT_STATE_IDLE 0

// Running a command.
#define CMDSTAT_STATE_ACTIVE 1

// Waiting for a command, with a transaction open.
#define CMDSTAT_STATE_IDLE_IN_TRANSACTION 2

// In `cmdstat_activity.flags`: its transaction has failed, and awaits a rollback.
#define CMDSTAT_ABORTED 4

// A connection or worker that runs one command at a time.
typedef struct cmdstat_backend cmdstat_backend;

// A client of one collector. Open one per program.
typedef struct cmdstat_client cmdstat_client;

// The plan by which a command ran.
typedef struct cmdstat_plan cmdstat_plan;

// A command that runs many times. Its text is recognised without being read.
typedef struct cmdstat_prepared cmdstat_prepared;

// Bytes and their length. They need no NUL at the end, and need not be UTF-8.
typedef struct cmdstat_text {
  // NULL is the empty text.
  const char *ptr;
  // In bytes.
  size_t len;
} cmdstat_text;

// A client's settings.
typedef struct cmdstat_options {
  // `sizeof(cmdstat_options)`.
  size_t size;
  // The collector, as `HOST:PORT`. NULL or "" is $CMDSTAT_ADDRESS, or else 127.0.0.1:5477.
  const char *address;
  // The file whose first key seals every datagram. NULL or "" is $CMDSTAT_KEY_FILE, or else
  // no key.
  const char *key_file;
  // CMDSTAT_THREADLESS and CMDSTAT_NO_SAMPLING, joined by `|`.
  uint32_t flags;
  // The largest UDP payload, from 512 to 65,507 bytes. 0 is 65,000 to a loopback address on
  // Linux, and elsewhere 1,400.
  uint32_t max_datagram;
  // The pace of long commands, in bytes a second. 0 is 24 MiB.
  uint64_t chunk_rate;
  // How often each active backend is sampled for its command and its wait: from 1 ms to a
  // minute. 0 is 100 ms.
  uint64_t sample_period_ns;
} cmdstat_options;

// What has become of a client's events in this process. Those that are neither sent nor
// dropped are in a batch that has yet to leave.
typedef struct cmdstat_stats {
  // `sizeof(cmdstat_stats)`, set by the caller.
  size_t size;
  // Events reported.
  uint64_t events;
  // Events that left, and are not known to have been refused.
  uint64_t sent;
  // Events that could not be sent, or that were refused because no collector listened.
  uint64_t dropped;
  // Events of which only the start of the text was sent.
  uint64_t incomplete;
  // Datagrams that left.
  uint64_t datagrams;
} cmdstat_stats;

// Describes a backend. Each text is cut at 128 bytes. Service, database and user divide the
// statistics; application and pid show in the activity view and the statement log.
typedef struct cmdstat_labels {
  // `sizeof(cmdstat_labels)`.
  size_t size;
  // The service that the backend is part of.
  struct cmdstat_text service;
  // The database that it works on.
  struct cmdstat_text database;
  // The user that it works for.
  struct cmdstat_text user;
  // The program at the other end of its connection.
  struct cmdstat_text application;
  // Its process. 0 is the one that reports it.
  uint32_t pid;
  // A CMDSTAT_DIALECT_ constant.
  uint32_t dialect;
  // CMDSTAT_UNLISTED and departures from the dialect, joined by `|`.
  uint64_t flags;
} cmdstat_labels;

// Says who ran a command, as `route` and `/cart` do.
typedef struct cmdstat_tag {
  // Cut at 32 bytes.
  struct cmdstat_text key;
  // Cut at 200 bytes. It is stored as it is, so pass a route's template and not its path.
  struct cmdstat_text value;
} cmdstat_tag;

// A named amount, which the collector sums per group.
typedef struct cmdstat_counter {
  // Cut at 48 bytes.
  struct cmdstat_text name;
  // What this event adds.
  uint64_t value;
} cmdstat_counter;

// A finished command.
typedef struct cmdstat_event {
  // `sizeof(cmdstat_event)`.
  size_t size;
  // Its text. Up to 16 MiB travel whole.
  struct cmdstat_text command;
  // If not NULL, it stands in for `command`.
  const struct cmdstat_prepared *prepared;
  // How long it took.
  uint64_t duration_ns;
  // The rows that it returned or changed.
  uint64_t rows;
  // If not empty, it failed with this code, such as an SQLSTATE, of up to 64 bytes. A code is
  // stored as it is, so do not pass a message that could hold a secret.
  struct cmdstat_text error;
  // An array of `counters_len` counters.
  const struct cmdstat_counter *counters;
  // Up to CMDSTAT_MAX_COUNTERS.
  size_t counters_len;
  // When it ended, in nanoseconds since 1970. 0 is now, to within a few milliseconds.
  uint64_t ended_unix_ns;
  // The host's own id for the command. 0 is none.
  uint64_t query_id;
  // Its bind parameters as a person would read them, such as `$1 = '7'`. They reach the
  // statement log only, and only if the collector runs with `--keep-literals`.
  struct cmdstat_text parameters;
  // CMDSTAT_CUT and CMDSTAT_NESTED, joined by `|`.
  uint64_t flags;
  // An array of `tags_len` tags.
  const struct cmdstat_tag *tags;
  // Up to CMDSTAT_MAX_TAGS.
  size_t tags_len;
  // The plan by which it ran, or NULL.
  const struct cmdstat_plan *plan;
} cmdstat_event;

// What a backend is doing.
typedef struct cmdstat_activity {
  // `sizeof(cmdstat_activity)`.
  size_t size;
  // A CMDSTAT_STATE_ constant.
  uint32_t state;
  // CMDSTAT_CUT and CMDSTAT_ABORTED, joined by `|`.
  uint32_t flags;
  // The command that it runs, or ran last. Give one for an idle backend only if that is worth
  // showing, as when it blocks others.
  struct cmdstat_text command;
  // What it waits for, in up to 64 bytes.
  struct cmdstat_text wait;
  // How long the command has run so far.
  uint64_t running_ns;
  // How long its transaction has been open so far. For an active backend, 0 is no transaction.
  uint64_t transaction_ns;
  // How long it has waited so far. With 0, a wait counts from when it was first reported.
  uint64_t waiting_ns;
  // What it is, unless it serves a client, as in `autovacuum worker`; up to 64 bytes.
  struct cmdstat_text kind;
  // The address of its client, in up to 64 bytes.
  struct cmdstat_text client;
  // An array of `blocked_by_len` pids: the backends of this client that it waits for.
  const uint32_t *blocked_by;
  // The first 32 count.
  size_t blocked_by_len;
} cmdstat_activity;

#ifdef __cplusplus
extern "C" {
#endif // __cplusplus

// A NUL-terminated string as a text. It is not copied.
struct cmdstat_text cmdstat_str(const char *string);

// Opens a client. No collector needs to be running. If it cannot, it returns NULL and leaves
// the reason in `error`, which has room for `error_size` bytes.
//
// A host name is looked up now, for up to two seconds (as long as the resolver takes, if
// threadless). If that fails the client still opens, and counts its events as dropped until a
// later look-up succeeds.
struct cmdstat_client *cmdstat_open(const struct cmdstat_options *options,
                                    char *error,
                                    size_t error_size);

// Flushes, tells the collector that the client has ended, and frees it. Each process that used
// the client calls this before it exits. Backends that are still open drop their later events.
void cmdstat_close(struct cmdstat_client *client);

// Sends what is due, and returns in how many milliseconds to call again: at most 250. It does
// not block. Only a threadless client needs it.
//
// A host that has recorded and changed nothing since a call that returned 100 or more may
// sleep for up to a second instead.
int32_t cmdstat_tick(struct cmdstat_client *client);

// Sends every event so far. It waits while long commands are paced out or another thread holds a
// batch, and for ten seconds at most.
void cmdstat_flush(struct cmdstat_client *client);

// Looks up the collector's host name, and waits for the answer. If that fails, it returns false
// and leaves the reason in `error`, and the last good address stays in use. A client with a
// thread does this by itself.
bool cmdstat_resolve(struct cmdstat_client *client, char *error, size_t error_size);

// Enters events in the ledger that the host had to drop before they reached the client.
void cmdstat_count_dropped(struct cmdstat_client *client, uint64_t events);

// Fills in `stats`.
void cmdstat_get_stats(struct cmdstat_client *client, struct cmdstat_stats *stats);

// The version of the library that the program runs with, such as "0.1.0". The string is static.
const char *cmdstat_version(void);

// Opens a backend, which is in the activity view until it is closed. It sends nothing.
// It returns NULL if `client` is NULL.
struct cmdstat_backend *cmdstat_backend_open(struct cmdstat_client *client,
                                             const struct cmdstat_labels *labels);

// Frees a backend, before or after its client. Its events so far are still sent. A command
// that was started and not finished counts as failed, with the code `abandoned`.
void cmdstat_backend_close(struct cmdstat_backend *backend);

// Starts to time a command, which shows in the activity view while it runs. The text is copied.
// If the backend's last command was not finished, that counts as failed, with the code
// `abandoned`. One thread at a time may start and finish a backend's commands.
void cmdstat_start(struct cmdstat_backend *backend, struct cmdstat_text command);

// Like `cmdstat_start`, with an array of tags for the command's event and samples. They are copied.
void cmdstat_start_tagged(struct cmdstat_backend *backend,
                          struct cmdstat_text command,
                          const struct cmdstat_tag *tags,
                          size_t tags_len);

// Like `cmdstat_start`, for a prepared command.
void cmdstat_start_prepared(struct cmdstat_backend *backend,
                            const struct cmdstat_prepared *prepared);

// Like `cmdstat_start_tagged`, for a prepared command.
void cmdstat_start_prepared_tagged(struct cmdstat_backend *backend,
                                   const struct cmdstat_prepared *prepared,
                                   const struct cmdstat_tag *tags,
                                   size_t tags_len);

// The started command succeeded, and returned or changed this many rows. Like
// `cmdstat_fail` and `cmdstat_finish_with`, it does nothing if no command is running.
void cmdstat_finish(struct cmdstat_backend *backend, uint64_t rows);

// The started command failed, with a code as for `cmdstat_event.error`.
void cmdstat_fail(struct cmdstat_backend *backend, struct cmdstat_text code);

// The started command ended as `event` says. Its `command`, `prepared` and `duration_ns` are
// ignored. If it has tags, they replace those that the command was started with.
void cmdstat_finish_with(struct cmdstat_backend *backend, const struct cmdstat_event *event);

// Reports a command that has been timed already.
void cmdstat_record(struct cmdstat_backend *backend, const struct cmdstat_event *event);

// Reports that a command was found running, and waiting for `wait`, or on the CPU if that is
// empty. It is for hosts that take their own samples, and open the client with
// CMDSTAT_NO_SAMPLING. The duration is the time that the sample stands for. Rows, error, counters
// and parameters are ignored. A sample is no call, and `cmdstat_stats` does not count it.
void cmdstat_record_sample(struct cmdstat_backend *backend,
                           const struct cmdstat_event *sample,
                           struct cmdstat_text wait);

// Copies a command's text. The result works with any client, backend and thread.
struct cmdstat_prepared *cmdstat_prepare(struct cmdstat_text command);

// Frees a prepared command, even one that has been started and has yet to finish.
void cmdstat_prepared_free(struct cmdstat_prepared *prepared);

// Copies and hashes a plan's outline: a line for each node, indented by two spaces for each level.
// One over 16 KiB is cut at the end of a line. It is stored as it is, so it must hold no literals.
// The result works with any client, backend and thread.
struct cmdstat_plan *cmdstat_plan_new(struct cmdstat_text outline);

// Frees a plan. Its outline still reaches the collector.
void cmdstat_plan_free(struct cmdstat_plan *plan);

// Says that a transaction has begun or ended. Between the commands of a transaction the backend
// is idle in transaction.
void cmdstat_set_in_transaction(struct cmdstat_backend *backend, bool open);

// Says what the backend waits for, in up to 64 bytes; an empty text is nothing. The end of a
// started command clears it.
void cmdstat_set_wait(struct cmdstat_backend *backend, struct cmdstat_text reason);

// Replaces all that the activity view shows of the backend. It is for hosts that do not use
// `cmdstat_start`. Call it when something changes: the ages grow by themselves.
void cmdstat_set_activity(struct cmdstat_backend *backend, const struct cmdstat_activity *activity);

#ifdef __cplusplus
}  // extern "C"
#endif  // __cplusplus

#endif  /* CMDSTAT_H */
