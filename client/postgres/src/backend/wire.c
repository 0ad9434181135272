#include "postgres.h"

// Without these, the build needs no Kerberos or OpenSSL headers. The fields of Port that are read
// here come before any that the two macros change.
#undef ENABLE_GSS
#undef USE_OPENSSL

#include "libpq/auth.h"
#include "libpq/libpq.h"
#include "replication/walsender.h"
#include "storage/ipc.h"

#include "connection.h"
#include "inner.h"
#include "nesting.h"
#include "report.h"
#include "top.h"
#include "wire.h"

#if PG_VERSION_NUM >= 170000
#define pq_buffer_has_data() (pq_buffer_remaining_data() > 0)
#endif

// The first byte of each reply that matters here.
enum {
    PARSE_COMPLETE = '1',
    BIND_COMPLETE = '2',
    CLOSE_COMPLETE = '3',
    COMMAND_COMPLETE = 'C',
    DATA_ROW = 'D',
    ERROR_RESPONSE = 'E',
    EMPTY_QUERY = 'I',
    ROW_DESCRIPTION = 'T',
    READY_FOR_QUERY = 'Z',
    NO_ROW_DESCRIPTION = 'n',
    PORTAL_SUSPENDED = 's',
};

// The type bytes of the client's messages.
enum { DESCRIBE = 'D', EXECUTE = 'E', SYNC = 'S' };

static ClientAuthentication_hook_type next_authentication;
static emit_log_hook_type next_log;
// The first is a copy, since the server's own table lies in a page that nothing else touches.
static HOT_DATA PQcommMethods next_methods, methods;

static HOT_DATA enum { STARTING, SERVING, ENDING } phase;
static HOT_DATA char last_reply;
// Whether a Bind has come since the server was last ready.
static HOT_DATA bool bound;
// Whether the span of a Bind has continued into a Describe.
static HOT_DATA bool describe_follows_bind;

// The type of the client's next message, or 0 if that has not arrived. Call it only between
// messages. With data in the buffer, peeking neither waits nor fails.
static int next_message(void) {
    if (unlikely(!pq_buffer_has_data()))
        return 0;
#ifdef USE_ASSERT_CHECKING
    // Such a server insists that a read has been announced.
    if (pq_is_reading_msg())
        return 0;
    pq_startmsgread();
    int next = pq_peekbyte();
    pq_endmsgread();
    return next;
#else
    return pq_peekbyte();
#endif
}

static bool sync_is_next(void) {
    return next_message() == SYNC;
}

// The count that ends a tag such as "INSERT 0 5", or 0. The size includes the tag's NUL.
static uint64 rows_in(const char *tag, size_t size) {
    uint64 rows = 0, weight = 1;
    for (; size >= 2 && tag[size - 2] >= '0' && tag[size - 2] <= '9'; size--, weight *= 10)
        rows += weight * (tag[size - 2] - '0');
    return rows;
}

// An error's fields are strings, each after a letter that names it.
static int sqlstate_in(const char *fields, size_t size) {
    for (size_t at = 0; at + 6 < size; at += strnlen(fields + at, size - at) + 1) {
        const char *field = fields + at;
        if (field[0] == PG_DIAG_SQLSTATE)
            return MAKE_SQLSTATE(field[1], field[2], field[3], field[4], field[5]);
    }
    return ERRCODE_INTERNAL_ERROR;
}

// Each reply of an ordinary statement has a function of its own, which saves only the registers
// that it needs.

static pg_noinline HOT_PATH int put_bind_complete(char reply, const char *body, size_t size) {
    int next = next_message();
    bound = true;
    describe_follows_bind = next == DESCRIBE;
    top_bound(next == EXECUTE || next == DESCRIBE);
    return next_methods.putmessage(reply, body, size);
}

static pg_noinline HOT_PATH int put_command_complete(char reply, const char *body, size_t size) {
    top_completed(rows_in(body, size), likely(bound) && sync_is_next());
    return next_methods.putmessage(reply, body, size);
}

static pg_noinline HOT_PATH int put_ready(char reply, const char *body, size_t size) {
    phase = SERVING;
    // The depth is stale if another extension has caught the top-level statement's error.
    nesting.depth = 0;
    bound = false;
    top_ready(size > 0 && body[0] != 'I');
    return next_methods.putmessage(reply, body, size);
}

static WARM_PATH int put_other(char reply, const char *body, size_t size) {
    switch (reply) {
    case PARSE_COMPLETE:
        top_parsed();
        break;
    case PORTAL_SUSPENDED:
        top_suspended(sync_is_next());
        break;
    case EMPTY_QUERY:
        top_was_empty();
        break;
    case ROW_DESCRIPTION:
    case NO_ROW_DESCRIPTION:
        if (describe_follows_bind)
            top_described(next_message() == EXECUTE);
        describe_follows_bind = false;
        break;
    case ERROR_RESPONSE:
        describe_follows_bind = false;
        nesting = (Nesting){0};
        top_failed(sqlstate_in(body, size), false);
        break;
    }
    return next_methods.putmessage(reply, body, size);
}

static HOT_PATH pg_attribute_aligned(64) int put_message(char reply, const char *body,
                                                         size_t size) {
    last_reply = reply;
    if (reply == DATA_ROW) {
        top_sent_row();
    } else if (reply == READY_FOR_QUERY) {
        if (likely(phase != ENDING))
            return put_ready(reply, body, size);
    } else if (likely(phase == SERVING)) {
        if (reply == COMMAND_COMPLETE)
            return put_command_complete(reply, body, size);
        if (reply == BIND_COMPLETE)
            return put_bind_complete(reply, body, size);
        if (reply != ROW_DESCRIPTION || describe_follows_bind)
            return put_other(reply, body, size);
    }
    return next_methods.putmessage(reply, body, size);
}

// A Flush message is recognised by the reply that is flushed: the server flushes these three only
// when asked. It also flushes notices, but may do so in a signal handler or during a commit.
static HOT_PATH int flush(void) {
    bool client_flushed = last_reply == COMMAND_COMPLETE || last_reply == PORTAL_SUSPENDED ||
                          last_reply == CLOSE_COMPLETE;
    if (unlikely(client_flushed) && phase == SERVING && !pq_buffer_has_data())
        top_flushed();
    // A tail call is cheaper, since the processor mispredicts each return after a system call.
    if (likely(!report_backlog_grew() || last_reply != READY_FOR_QUERY))
        return next_methods.flush();
    int status = next_methods.flush();
    report_after_reply();
    return status;
}

// FATAL errors are taken from the log, since a client that has gone away is sent no reply.
static void on_log_message(ErrorData *error) {
    if (error->elevel == FATAL)
        inner_fatal_sqlstate = error->sqlerrcode;
    if (error->elevel == FATAL && phase == SERVING) {
        phase = ENDING;
        top_failed(error->sqlerrcode, true);
    }
    if (next_log)
        next_log(error);
}

static void on_disconnect(int code pg_attribute_unused(), Datum arg pg_attribute_unused()) {
    phase = ENDING;
}

static void on_authenticated(Port *port, int status) {
    if (next_authentication)
        next_authentication(port, status);
    if (status != STATUS_OK || am_walsender)
        return;
    connection_begin(port->database_name, port->user_name);
    // Registered later than the connection's own callback, this runs before that.
    on_shmem_exit(on_disconnect, 0);

    methods = next_methods = *PqCommMethods;
    methods.putmessage = put_message;
    methods.flush = flush;
    PqCommMethods = &methods;
}

void wire_install(void) {
    next_authentication = ClientAuthentication_hook;
    ClientAuthentication_hook = on_authenticated;
    next_log = emit_log_hook;
    emit_log_hook = on_log_message;
}
