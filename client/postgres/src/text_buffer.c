#include "postgres.h"

#include "text_buffer.h"

#define SIZE_STEP 1024
#define MAX_RETAINED (64 * 1024)

char *text_buffer_reserve(TextBuffer *buffer, size_t len) {
    if (unlikely(len >= buffer->size)) {
        size_t size = TYPEALIGN(SIZE_STEP, len + 1);
        free(buffer->bytes);
        buffer->bytes = malloc(size);
        buffer->size = buffer->bytes ? size : 0;
    }
    return buffer->bytes;
}

bool text_buffer_copy(TextBuffer *buffer, Text *text) {
    if (text->len == 0) {
        *text = text_of("");
        return true;
    }
    char *copy = text_buffer_reserve(buffer, text->len);
    if (copy)
        text->ptr = memcpy(copy, text->ptr, text->len);
    return copy != NULL;
}

void text_buffer_trim(TextBuffer *buffer) {
    if (unlikely(buffer->size > MAX_RETAINED))
        text_buffer_free(buffer);
}

pg_noinline void text_buffer_free(TextBuffer *buffer) {
    free(buffer->bytes);
    *buffer = (TextBuffer){0};
}
