#include "postgres.h"

#include "mb/pg_wchar.h"
#include "miscadmin.h"
#include "parser/parser.h"
#include "utils/guc.h"
#include "utils/memutils.h"

#include "redact.h"
#include "sql.h"

// A copy in which each byte of the text is one character of the encoding. Every database encoding
// extends ASCII, so the tokens stay the same, and an error's position counts the text's bytes.
static char *copy_as(Text text, pg_enc encoding) {
    if (encoding == PG_SQL_ASCII)
        return pnstrdup(text.ptr, text.len);
    unsigned char *copy = palloc0(2 * text.len + 1), *end = copy;
    for (size_t i = 0; i < text.len; i++)
        end += pg_utf_mblen(unicode_to_utf8((unsigned char)text.ptr[i], end));
    return (char *)copy;
}

// The SQLSTATE with which the server's parser refuses the text. It is 0 if the parser accepts it,
// or, for a prefix, gets to its end.
static int parse_error(Text text, bool is_prefix, pg_enc encoding) {
    static MemoryContext memory;
    if (!memory)
        memory = AllocSetContextCreate(TopMemoryContext, "cmdstat parser", ALLOCSET_DEFAULT_SIZES);
    MemoryContext outer = MemoryContextSwitchTo(memory);
    int log_level = log_min_messages, own_encoding = GetDatabaseEncoding();
    bool conforming = standard_conforming_strings, exit_on_error = ExitOnAnyError;
    // The backend has given the parser's warnings already.
    log_min_messages = FATAL;
    standard_conforming_strings = true;
    // With exit_on_error, a syntax error would end the worker instead of being caught.
    ExitOnAnyError = false;
    SetDatabaseEncoding(encoding);

    volatile int sqlstate = 0;
    PG_TRY();
    { raw_parser(copy_as(text, encoding), RAW_PARSE_DEFAULT); }
    PG_CATCH();
    {
        MemoryContextSwitchTo(memory);
        // The position counts from 1.
        bool at_end = geterrcode() == ERRCODE_SYNTAX_ERROR && geterrposition() > (int)text.len;
        sqlstate = is_prefix && at_end ? 0 : geterrcode();
        FlushErrorState();
    }
    PG_END_TRY();

    SetDatabaseEncoding(own_encoding);
    ExitOnAnyError = exit_on_error;
    standard_conforming_strings = conforming;
    log_min_messages = log_level;
    MemoryContextSwitchTo(outer);
    MemoryContextReset(memory);
    return sqlstate;
}

// The worker is in no database, and so can convert to no encoding. SQL_ASCII accepts any byte,
// such as E'\xe9' from a LATIN1 database, but only UTF8 supports a Unicode escape.
static bool parses(Text text, bool is_prefix) {
    int sqlstate = parse_error(text, is_prefix, PG_SQL_ASCII);
    if (sqlstate == ERRCODE_FEATURE_NOT_SUPPORTED)
        sqlstate = parse_error(text, is_prefix, PG_UTF8);
    return sqlstate == 0;
}

Text redact_unparsed(Text command, bool *cut) {
    // The backend's standard_conforming_strings is not known here.
    Text text = sql_before_escaped_quote(command);
    *cut |= text.len < command.len;
    if (*cut)
        text = sql_without_last_token(text);
    if (parses(text, *cut))
        return text;
    *cut = false;
    return sql_verb(command);
}
