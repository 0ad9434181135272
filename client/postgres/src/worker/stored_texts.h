// The worker's side of the text store: a handle of the client library for each text in use, and
// the freeing of texts that nothing names any more.
#pragma once

#include "cmdstat.h"

#include "record.h"
#include "text.h"

void stored_texts_start(void);

// The handle for the text that a record names, or NULL if memory has run out.
const cmdstat_prepared *stored_texts_handle(TextId id);

// The handle for a plan's outline, or NULL if memory has run out or the id is 0.
const cmdstat_plan *stored_texts_plan(TextId id);

// A copy of the text, which lasts until the next call of a function here.
Text stored_texts_read(TextId id);

// Takes the next step towards freeing unused texts. Call it regularly.
void stored_texts_reclaim(void);
