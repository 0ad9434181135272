// The text of the client's current message.
//
// The server has it in debug_query_string. But extensions such as pglogical point that at their
// own SQL while they run it, and after an error leave it pointing at freed memory. So it is read
// once for each message, before any function of an extension can have run, and the pointer is
// dropped when the server frees the message.
#pragma once

typedef struct Message {
    const char *text; // NULL until `message_text` has found one
    size_t consumed;  // the bytes of a simple query whose statements are complete
} Message;

extern Message message;

const char *message_capture(void);

// NULL for a message that has no text, such as Sync, and in a process that has no client. Every
// hook that can be the first in a message must call this before it lets the server go on.
static inline const char *message_text(void) {
    return likely(message.text) ? message.text : message_capture();
}

// Treats the rest of the message as one without a text, so that a second error is not counted.
void message_abandon(void);
