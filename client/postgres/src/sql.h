// Just enough of a lexer to cut statements. It allocates nothing and raises no error, so it can
// run while the server reports one.
#pragma once

#include "parser/scansup.h"

#include "text.h"

// Skips the blanks and semicolons before a statement.
static inline const char *sql_statement_start(const char *at) {
    while (unlikely(*at <= ';') && (*at == ';' || scanner_isspace(*at)))
        at++;
    return at;
}

// The first statement of a text that the server has parsed; empty if there is none.
Text sql_first_statement(Text text, bool backslash_escapes);

// Whether there is more in a text than blanks, comments and semicolons.
bool sql_has_statement(Text text);

// Copies the block comments before a parsed text's first token and after its last, as far as they
// may hold tags and fit in `size` bytes. Each begins a new line.
Text sql_outer_comments(Text text, bool backslash_escapes, char *to, size_t size);

// Whether a text is an EXECUTE.
bool sql_is_execute(Text text);

// The query of `PREPARE name (types) AS query`. Any other text is returned as it is.
Text sql_prepared_query(Text text);

// The word that begins a statement, such as ALTER, or `?` if there is no such word. This is all
// that may be kept of a malformed text, in which a secret can look like a name.
Text sql_verb(Text text);

// The text before its last token or comment, which may have been cut.
Text sql_without_last_token(Text text);

// The text before its first \', which is where standard_conforming_strings begins to matter.
Text sql_before_escaped_quote(Text text);
