// The texts of prepared statements and the outlines of plans, in shared memory, so that a record
// can name them.
//
// Backends add texts, and share those that are equal. A backend holds a reference to a text until
// it has published the last record that names it. The worker frees a text in two steps: it retires
// those that have no reference, and frees them once it has read all that was published by then.
// The texts outlast the worker, so a restarted one can read the records that wait.
//
// A flag admits one process at a time, and nobody waits for it: a backend that finds it taken
// copies its text into the record. Nothing here can raise an error or notice an interrupt.
#pragma once

#include "record.h"
#include "text.h"

// The longest text that the client library can send by its digest.
#define MAX_STORED_TEXT 65535

// The shared memory that the store takes. `text_store_attach` is given that much.
Size text_store_size(void);
void text_store_attach(void *memory, bool initialise);

// Every id is less than this.
TextId text_store_id_limit(void);

// Finds or adds a text of 1 to MAX_STORED_TEXT bytes, and takes a reference to it. Returns 0 if the
// store is full or busy.
TextId text_store_acquire(Text text);

void text_store_release(TextId id);

// The rest is for the worker.

size_t text_store_len(TextId id);
void text_store_read(TextId id, char *to);

// Retires the texts that have no reference, so that no backend can find them any more. Returns
// whether any text is retired, by this call or an earlier one.
bool text_store_retire(void);

// Frees the retired texts, and calls `forget` for each. Returns false if the store is busy.
bool text_store_free_retired(void (*forget)(TextId id));
