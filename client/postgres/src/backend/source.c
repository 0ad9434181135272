#include "postgres.h"

#include "parser/scansup.h"

#include "source.h"

// Offsets that the parser produced from this very source. The pointer is only compared.
static struct {
    const char *source;
    int location, len;
} analysed;

void source_remember(const char *source, const Query *query) {
    analysed.source = source;
    analysed.location = query->stmt_location;
    analysed.len = query->stmt_len;
}

static bool reaches(const char *source, int location, int len) {
    if (source == analysed.source && location == analysed.location && len == analysed.len)
        return true;
    return strnlen(source, location) == (size_t)location;
}

// A statement follows a semicolon. From PostgreSQL 18 its offset also skips the blanks and
// comments before it, so the end of a line or of a comment may come in between.
static bool can_begin_statement(const char *source, int location) {
    if (PG_VERSION_NUM < 180000)
        return source[location - 1] == ';';
    for (; location > 0 && scanner_isspace(source[location - 1]); location--) {
        if (source[location - 1] == '\n' || source[location - 1] == '\r')
            return true;
    }
    return location == 0 || source[location - 1] == ';' ||
           (location > 1 && source[location - 2] == '*' && source[location - 1] == '/');
}

// Foreign offsets that lie within the source are refused too: a text that began inside a string
// would show the string's contents as names.
Text source_statement(const char *source, int location, int len) {
    Text unknown = text_of("");
    if (location < 0)
        return text_of(source);
    if (location > 0 && !(reaches(source, location, len) && can_begin_statement(source, location)))
        return unknown;
    const char *start = source + location;
    if (len <= 0)
        return text_of(start);
    bool ends_there = strnlen(start, len) == (size_t)len && (start[len] == ';' || !start[len]);
    return ends_there ? (Text){start, len} : unknown;
}
