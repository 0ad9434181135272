#include "postgres.h"

#include "access/xact.h"
#include "tcop/tcopprot.h"
#include "utils/memutils.h"

#include "message.h"
#include "top.h"

Message message;

// Whether debug_query_string has been read since the server last freed a message.
static bool captured;
// The arrival time of the last message that was found to have no text.
static TimestampTz textless_arrival;

static HOT_PATH void on_message_freed(void *arg pg_attribute_unused()) {
    message = (Message){0};
    captured = false;
    // It is NULL already, unless an extension left it dangling during a Sync or a fast-path call.
    debug_query_string = NULL;
}

static COLD_PATH void note_textless(void) {
    textless_arrival = GetCurrentStatementStartTimestamp();
    top_textless_work();
}

pg_attribute_hot const char *message_capture(void) {
    static MemoryContextCallback on_free = {.func = on_message_freed};
    if (unlikely(!top_has_client || !MessageContext))
        return NULL;
    if (likely(!captured)) {
        captured = true;
        MemoryContextRegisterResetCallback(MessageContext, &on_free);
    } else if (textless_arrival == GetCurrentStatementStartTimestamp()) {
        // Otherwise the earlier call came while the server still waited for this message.
        return NULL;
    }
    message.text = debug_query_string;
    if (unlikely(!message.text))
        note_textless();
    return message.text;
}

void message_abandon(void) {
    message = (Message){0};
    textless_arrival = GetCurrentStatementStartTimestamp();
}
