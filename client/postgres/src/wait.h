// A process's wait event, which is one word that it writes without a lock. 0 is none.
#pragma once

#include "storage/proc.h"
#include "utils/wait_event.h"

static inline uint32 wait_of(const PGPROC *process) {
    return *(const volatile uint32 *)&process->wait_event_info;
}

// One of the PG_WAIT_ constants.
static inline uint32 wait_class(uint32 wait) {
    return wait & 0xFF000000;
}

static inline bool wait_is_for_lock(uint32 wait) {
    return wait_class(wait) == PG_WAIT_LOCK;
}
