#include "postgres.h"

#include "access/xact.h"
#include "parser/parser.h"
#include "tcop/tcopprot.h"
#include "utils/memutils.h"

#include "message.h"
#include "sql.h"
#include "top.h"

// The most bytes of comments that are added to a statement.
#define MAX_COMMENTS 1024

HOT_DATA Message message;

// Whether debug_query_string has been read since the server last freed a message.
static HOT_DATA bool captured;
// The arrival time of the last message that was found to have no text.
static TimestampTz textless_arrival;

static HOT_PATH void on_message_freed(void *arg pg_attribute_unused()) {
    *IN_REGISTER(&message) = (Message){0};
    captured = false;
    // It is NULL already, unless an extension left it dangling during a Sync or a fast-path call.
    debug_query_string = NULL;
}

static COLD_PATH void note_textless(void) {
    textless_arrival = GetCurrentStatementStartTimestamp();
    top_textless_work();
}

pg_attribute_hot const char *message_capture(void) {
    static HOT_DATA MemoryContextCallback on_free = {.func = on_message_freed};
    if (unlikely(!top_has_client) || unlikely(!MessageContext))
        return NULL;
    if (likely(!captured)) {
        captured = true;
        // MemoryContextRegisterResetCallback, whose code is seldom in the caches.
        on_free.next = MessageContext->reset_cbs;
        MessageContext->reset_cbs = &on_free;
        MessageContext->isReset = false;
    } else if (textless_arrival == GetCurrentStatementStartTimestamp()) {
        // Otherwise the earlier call came while the server still waited for this message.
        return NULL;
    }
    message.text = debug_query_string;
    if (unlikely(!message.text))
        note_textless();
    return message.text;
}

static Text whole_message(void) {
    if (message.len == 0)
        message.len = strlen(message.text);
    return (Text){message.text, message.len};
}

static bool has_comment(Text text) {
    return memmem(text.ptr, text.len, "/*", 2) != NULL;
}

static Text comments_around_message(void) {
    static char buffer[MAX_COMMENTS];
    static Text comments;
    if (!message.has_read_comments) {
        comments = sql_outer_comments(whole_message(), !standard_conforming_strings, buffer,
                                      sizeof buffer);
    }
    message.has_read_comments = true;
    return comments;
}

// For a statement that is not all of the message.
static pg_noinline Statement statement_with_neighbours(Text text) {
    const char *end = text_end(whole_message());
    Statement statement = {text, .has_next = sql_has_statement(text_between(text_end(text), end))};
    if (!statement.has_next && *sql_statement_start(text_end(text)))
        statement.text = text_between(text.ptr, end);
    if (statement.has_next || message.consumed > 0) {
        Text comments = comments_around_message();
        if (comments.len > 0 && !has_comment(statement.text))
            statement.comments = comments;
    }
    return statement;
}

Text message_rest(void) {
    return text_of(sql_statement_start(message.text + message.consumed));
}

static pg_noinline HOT_PATH void find_statement(void) {
    const char *start = sql_statement_start(message.text + message.consumed);
    ptrdiff_t len = message.end - (start - message.text);
    // The analysed statement's end is used only if a statement can end there.
    bool has_end = len > 0 && strnlen(start, len + 1) > (size_t)len && start[len] == ';';
    Text text = has_end ? (Text){start, len} : text_of(start);
    if (unlikely(message.consumed > 0 || (has_end && start[len + 1])))
        message.statement = statement_with_neighbours(text);
    else
        message.statement = (Statement){.text = text};
}

const Statement *message_statement(void) {
    if (!message.statement.text.ptr)
        find_statement();
    return &message.statement;
}

pg_noinline HOT_PATH bool message_pass_statement(void) {
    const Statement *statement = message_statement();
    message.consumed = text_end(statement->text) - message.text;
    message_set_end(0);
    return statement->has_next;
}

Text message_statement_comments(void) {
    static char buffer[MAX_COMMENTS];
    Statement statement = *message_statement();
    if (!has_comment(statement.text))
        return statement.comments;
    return sql_outer_comments(statement.text, !standard_conforming_strings, buffer, sizeof buffer);
}

void message_abandon(void) {
    message = (Message){0};
    textless_arrival = GetCurrentStatementStartTimestamp();
}
