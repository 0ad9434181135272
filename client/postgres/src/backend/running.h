// Publishes a client's top-level statement in its slot, so that the worker's activity and samples
// have the text that its event will have. Nothing here allocates or raises an error.
#pragma once

#include "record.h"
#include "text.h"

// Begins to fetch the places that a statement is published to.
void running_prefetch(void);

// The two parts are joined. The server's parser must have accepted the text.
void running_publish(Text text, Text comments);

// Like running_publish, for a text that the text store has under this id.
void running_publish_stored(Text text, TextId id);

void running_describe(uint64 query_id, TextId plan_id);

// Whether a statement of the current message is published.
bool running_is_current(void);

void running_withdraw(void);

// Call these before the connection gives up its reference to a stored text.
void running_forget_text(TextId id, Text text);
void running_forget_plan(TextId id);
