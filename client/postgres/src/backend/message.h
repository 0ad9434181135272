// The text of the client's current message.
//
// The server has it in debug_query_string. But extensions such as pglogical point that at their
// own SQL while they run it, and after an error leave it pointing at freed memory. So it is read
// once for each message, before any function of an extension can have run, and the pointer is
// dropped when the server frees the message.
#pragma once

#include "text.h"

typedef struct Statement {
    // With the comments before it, and for the last one with those after its semicolon.
    Text text;
    // If it is one of several and has no comment: the comments around the whole message, so that
    // their tags reach every statement. They belong after the text.
    Text comments;
    bool has_next;
} Statement;

typedef struct Message {
    const char *text;    // NULL until `message_text` has found one
    size_t consumed;     // the bytes of a simple query whose statements are complete
    size_t end;          // of the current statement; 0 if it takes all the rest
    Statement statement; // the current one; its text is NULL until it is needed
    uint32 len;          // 0 until it is needed
    bool has_read_comments;
} Message;

extern Message message;

const char *message_capture(void);

// NULL for a message that has no text, such as Sync, and in a process that has no client. Every
// hook that can be the first in a message must call this before it lets the server go on.
static inline const char *message_text(void) {
    return likely(message.text) ? message.text : message_capture();
}

// Like message_text, for a hook that is usually the first in its message.
static inline const char *message_text_in_first_hook(void) {
    return unlikely(message.text) ? message.text : message_capture();
}

static inline void message_set_end(size_t end) {
    message.end = end;
    message.statement.text.ptr = NULL;
}

// The next four need a message that has a text. They allocate nothing, and raise no error.

// All from the start of the current statement.
Text message_rest(void);

// The current statement. Its text may be sent only if the message has parsed.
const Statement *message_statement(void);

// Goes on to the next statement of a simple query, and returns whether there is one.
bool message_pass_statement(void);

// The comments that may hold the statement's tags, for a statement that is reported under another
// text. They last until the next call.
Text message_statement_comments(void);

// Treats the rest of the message as one without a text, so that a second error is not counted.
void message_abandon(void);
