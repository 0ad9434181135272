// Reads what the server and a process's slot say of that process, without any lock.
#pragma once

#include "miscadmin.h"

#include "shared.h"
#include "text.h"

// The most that is read of the server's own copy of a command.
#define MAX_STATUS_TEXT 8192

// Fits "Type:event".
#define WAIT_NAME_SIZE (2 * NAMEDATALEN)

// A consistent copy of a process's status.
typedef struct Process {
    int number; // of its slot and its PGPROC
    int changes;
    uint32 connection_version;
    BackendType type;
    BackendState state;
    uint32 wait;
    TimestampTz command_start, transaction_start;
    Labels labels;
    const volatile PgBackendStatus *entry;
} Process;

// The server's status of the process in a slot. NULL if none is connected, or if it is hidden.
static inline const volatile PgBackendStatus *process_entry(int number) {
    const volatile Slot *slot = &shared->slots[number];
    const volatile PgBackendStatus *entry = slot->connection.status;
    return entry && !slot->hidden ? entry : NULL;
}

// Returns false if the slot has no entry, or if its process is in the middle of a change.
bool process_read(int number, Process *process);

// The server's copy of the command, which may be anything that a client has sent. It lasts until
// the next call. Returns false if the process has changed since it was read.
bool process_read_text(const Process *process, Text *text);

// Whether a text from `process_read_text` fills the server's buffer, and so may be only a start.
bool process_text_is_cut(Text text);

// Whether it works on a command. Background processes may call themselves active while they wait
// for work.
bool process_is_active(const Process *process);

bool process_has_clients(void);

// "Type:event" in `buffer`, or empty.
Text process_wait_name(uint32 wait, char buffer[WAIT_NAME_SIZE]);
