#include "postgres.h"

#include "parser/parser.h"
#include "utils/guc.h"
#include "utils/memutils.h"

#include "sql.h"
#include "vet.h"

// Whether the server's parser accepts the text, or, for a start, gets to its end.
static bool parses(Text text, bool is_start) {
    static MemoryContext memory;
    if (!memory)
        memory = AllocSetContextCreate(TopMemoryContext, "cmdstat parser", ALLOCSET_DEFAULT_SIZES);
    MemoryContext outer = MemoryContextSwitchTo(memory);
    // The backend has given the parser's warnings already.
    int log_level = log_min_messages;
    bool conforming = standard_conforming_strings;
    log_min_messages = FATAL;
    standard_conforming_strings = true;

    volatile bool accepted = true;
    PG_TRY();
    { raw_parser(pnstrdup(text.ptr, text.len), RAW_PARSE_DEFAULT); }
    PG_CATCH();
    {
        MemoryContextSwitchTo(memory);
        // The position counts from 1, and in bytes, since the worker has no database's encoding.
        accepted =
            is_start && geterrcode() == ERRCODE_SYNTAX_ERROR && geterrposition() > (int)text.len;
        FlushErrorState();
    }
    PG_END_TRY();

    log_min_messages = log_level;
    standard_conforming_strings = conforming;
    MemoryContextSwitchTo(outer);
    MemoryContextReset(memory);
    return accepted;
}

Text vet(Text command, bool *cut) {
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
