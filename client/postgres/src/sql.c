#include "postgres.h"

#include "parser/scansup.h"

#include "sql.h"

static const char *const verbs[] = {
    "ABORT",    "ALTER",   "ANALYZE", "BEGIN",   "CALL",    "CHECKPOINT", "CLOSE",    "CLUSTER",
    "COMMENT",  "COMMIT",  "COPY",    "CREATE",  "DECLARE", "DEALLOCATE", "DELETE",   "DISCARD",
    "DO",       "DROP",    "END",     "EXECUTE", "EXPLAIN", "FETCH",      "GRANT",    "IMPORT",
    "INSERT",   "LISTEN",  "LOAD",    "LOCK",    "MERGE",   "MOVE",       "NOTIFY",   "PREPARE",
    "REASSIGN", "REFRESH", "REINDEX", "RELEASE", "RESET",   "REVOKE",     "ROLLBACK", "SAVEPOINT",
    "SECURITY", "SELECT",  "SET",     "SHOW",    "START",   "TABLE",      "TRUNCATE", "UNLISTEN",
    "UPDATE",   "VACUUM",  "VALUES",  "WITH",
};

static bool in_word(char c) {
    char lower = c | 0x20;
    return (lower >= 'a' && lower <= 'z') || (c >= '0' && c <= '9') || c == '_' ||
           IS_HIGHBIT_SET(c);
}

static bool begins(const char *at, const char *end, const char pair[2]) {
    return end - at >= 2 && at[0] == pair[0] && at[1] == pair[1];
}

static bool is_word(Text token, const char *word) {
    return token.len == strlen(word) && pg_strncasecmp(token.ptr, word, token.len) == 0;
}

static const char *after_comment(const char *at, const char *end) {
    int depth = 0;
    do {
        int change = begins(at, end, "/*") - begins(at, end, "*/");
        depth += change;
        at += change ? 2 : 1;
    } while (depth > 0 && at < end);
    return at;
}

static const char *after_line(const char *at, const char *end) {
    while (at < end && *at != '\n' && *at != '\r')
        at++;
    return at;
}

static const char *after_blanks(const char *at, const char *end) {
    while (at < end) {
        if (begins(at, end, "/*")) {
            at = after_comment(at, end);
        } else if (begins(at, end, "--")) {
            at = after_line(at, end);
        } else if (scanner_isspace(*at)) {
            at++;
        } else {
            break;
        }
    }
    return at;
}

static const char *after_quoted(const char *at, const char *end, bool backslash_escapes) {
    char quote = *at++;
    while (at < end) {
        char c = *at++;
        if (at < end && (c == quote ? *at == quote : c == '\\' && backslash_escapes))
            at++;
        else if (c == quote)
            break;
    }
    return at;
}

// After `$1`, or after `$tag$ ... $tag$`.
static const char *after_dollar(const char *start, const char *end) {
    const char *at = start + 1;
    while (at < end && in_word(*at))
        at++;
    if (at == end || *at != '$')
        return at;
    size_t tag = ++at - start;
    const char *close = memmem(at, end - at, start, tag);
    return close ? close + tag : end;
}

// The token at or after `at`; empty at the end of the text.
static Text token_from(const char *at, const char *end, bool backslash_escapes) {
    const char *start = at = after_blanks(at, end);
    if (at == end)
        return text_between(end, end);
    if (begins(at, end, "E'") || begins(at, end, "e'"))
        return text_between(start, after_quoted(at + 1, end, true));
    if (*at == '\'' || *at == '"')
        return text_between(start, after_quoted(at, end, backslash_escapes && *at == '\''));
    if (*at == '$')
        return text_between(start, after_dollar(at, end));
    if (in_word(*at++)) {
        while (at < end && (in_word(*at) || *at == '$'))
            at++;
    }
    return text_between(start, at);
}

Text sql_first_statement(Text text, bool backslash_escapes) {
    const char *end = text_end(text);
    Text token = {text.ptr, 0};
    bool begun = false;
    for (;;) {
        token = token_from(text_end(token), end, backslash_escapes);
        if (token.len == 0 || (begun && *token.ptr == ';'))
            return text_between(text.ptr, begun ? token.ptr : text.ptr);
        begun |= *token.ptr != ';';
    }
}

bool sql_has_statement(Text text) {
    const char *end = text_end(text), *at = after_blanks(text.ptr, end);
    while (at < end && *at == ';')
        at = after_blanks(at + 1, end);
    return at < end;
}

// Copies the comments that come before the next token, and returns the end of the copy.
static char *copy_comments(const char *at, const char *end, char *to, const char *limit) {
    while (at < end) {
        if (begins(at, end, "/*")) {
            Text comment = text_between(at, after_comment(at, end));
            bool has_tags = memchr(at, '=', comment.len) || memchr(at, ':', comment.len);
            if (has_tags && comment.len < (size_t)(limit - to)) {
                *to++ = '\n';
                to = (char *)memcpy(to, at, comment.len) + comment.len;
            }
            at = text_end(comment);
        } else if (begins(at, end, "--")) {
            at = after_line(at, end);
        } else if (*at == ';' || scanner_isspace(*at)) {
            at++;
        } else {
            break;
        }
    }
    return to;
}

Text sql_outer_comments(Text text, bool backslash_escapes, char *to, size_t size) {
    const char *end = text_end(text);
    char *copied = copy_comments(text.ptr, end, to, to + size);
    while (end > text.ptr && (end[-1] == ';' || scanner_isspace(end[-1])))
        end--;
    // The whole text is lexed only if it may end in a comment.
    if (end - text.ptr >= 2 && begins(end - 2, end, "*/")) {
        const char *after_last = end;
        for (Text token = token_from(text.ptr, end, backslash_escapes); token.len > 0;
             token = token_from(text_end(token), end, backslash_escapes)) {
            if (*token.ptr != ';')
                after_last = text_end(token);
        }
        copied = copy_comments(after_last, end, copied, to + size);
    }
    return text_between(to, copied);
}

bool sql_is_execute(Text text) {
    return is_word(token_from(text.ptr, text_end(text), false), "EXECUTE");
}

Text sql_prepared_query(Text text) {
    const char *end = text_end(text);
    Text token = token_from(text.ptr, end, false);
    if (!is_word(token, "PREPARE"))
        return text;
    // A string could be misread, and a cut inside one would expose its contents.
    for (int depth = 0; token.len > 0 && !memchr(token.ptr, '\'', token.len);) {
        if (depth == 0 && is_word(token, "AS"))
            return text_between(text_end(token), end);
        depth += (*token.ptr == '(') - (*token.ptr == ')');
        token = token_from(text_end(token), end, false);
    }
    return text;
}

Text sql_verb(Text text) {
    Text token = token_from(text.ptr, text_end(text), false);
    for (size_t i = 0; i < lengthof(verbs); i++) {
        if (is_word(token, verbs[i]))
            return text_of(verbs[i]);
    }
    return text_of("?");
}

Text sql_without_last_token(Text text) {
    const char *end = text_end(text);
    Text last = {text.ptr, 0};
    for (Text token = token_from(text.ptr, end, false); token.len > 0;
         token = token_from(text_end(token), end, false))
        last = token;
    return text_between(text.ptr, last.ptr);
}

Text sql_before_escaped_quote(Text text) {
    const char *found = memmem(text.ptr, text.len, "\\'", 2);
    return found ? text_between(text.ptr, found) : text;
}
