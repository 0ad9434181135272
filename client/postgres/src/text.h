// Bytes and their length.
#pragma once

#include "cmdstat.h"

typedef cmdstat_text Text;

static inline Text text_of(const char *string) {
    return (Text){string, strlen(string)};
}

static inline Text text_between(const char *start, const char *end) {
    return (Text){start, end - start};
}

static inline const char *text_end(Text text) {
    return text.ptr + text.len;
}
