// Statements of the extended protocol that have run, and cannot be reported yet: the last one,
// which is charged the commit at the next Sync, and those whose portals are suspended.
#pragma once

#include "utils/portal.h"

#include "event.h"

// Keeps a complete statement until its commit, or until another statement begins. Call
// `pending_flush` first.
void pending_hold(const Event *event);

// Keeps a statement until its portal is resumed or dropped.
void pending_suspend(Portal portal, const Event *event);

// If the portal was suspended, adds its earlier parts to the event, whose texts then last until
// the next call. If the portal is not known, pass NULL, and it is found by its source text.
bool pending_resume(Portal portal, const char *source, Event *event);

// The statement that a commit would be charged to, or NULL.
Event *pending_last(void);

// Call it before a prepared statement's text goes away.
void pending_forget_text(TextId id);

// Stops charging the last statement, and reports it unless its portal is still suspended.
void pending_flush(void);
