// The command that a process runs or ran last, in a form that is safe to send.
#pragma once

#include "process.h"

typedef struct Command {
    Text text; // empty if there is a `text_id`; it lasts until the next call of a function here
    TextId text_id, plan_id;
    uint64 query_id;
    bool cut; // its event may have another text
} Command;

void command_start(void);

// The statement that a backend has published. Returns false if that is not its current one.
bool command_published(const Process *process, Command *command);

// Asks a backend that waits for a lock to publish its statement, once for each wait. Returns
// whether it has asked.
bool command_request(const Process *process);

// The command that stands in for an unpublished one, from the text that `process_read_text` gave.
// The result may point into that text.
Command command_from_status(int number, BackendType type, Text raw);
