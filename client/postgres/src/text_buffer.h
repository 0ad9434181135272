// A reusable buffer for a text that must outlive the server's own copy. It raises no error.
#pragma once

#include "text.h"

typedef struct TextBuffer {
    char *bytes;
    size_t size;
} TextBuffer;

// Returns at least `len` bytes, or NULL if memory has run out. The old contents are lost.
char *text_buffer_reserve(TextBuffer *buffer, size_t len);

// Points the text at a copy in the buffer. Returns false if memory has run out.
bool text_buffer_copy(TextBuffer *buffer, Text *text);

// Frees the buffer if a long text has made it large. A small one is kept for reuse.
void text_buffer_trim(TextBuffer *buffer);

void text_buffer_free(TextBuffer *buffer);
