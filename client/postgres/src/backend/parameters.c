#include "postgres.h"

#include "access/detoast.h"
#include "access/toast_compression.h"
#include "access/xact.h"
#include "catalog/pg_type.h"
#include "mb/pg_wchar.h"
#include "mb/stringinfo_mb.h"
#include "miscadmin.h"
#include "utils/fmgroids.h"
#include "utils/guc.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/resowner.h"

#include "parameters.h"
#include "record.h"

// Values of this many bytes are cheap to print, whatever the limit.
#define SMALL 8192
// How many times larger than its text a stored value can be, as for a jsonb array of digits.
#define MAX_STORED_PER_PRINTED 16
// What the server's log would show of a value that was cut to nothing.
#define OMITTED "'...'"

// The most bytes of one value's text.
static size_t value_limit(void) {
    return log_parameter_max_length < 0 ? MAX_TEXT : Min(log_parameter_max_length, MAX_TEXT);
}

static struct varlena *varlena_of(Datum value) {
    return (struct varlena *)DatumGetPointer(value);
}

// Whether a value's first bytes, taken as a value, print as the start of its text.
static bool prints_by_prefix(Oid output, Datum value) {
    if (output != F_TEXTOUT && output != F_VARCHAROUT && output != F_BPCHAROUT &&
        output != F_JSON_OUT && output != F_BYTEAOUT)
        return false;
    // To take the start of an lz4 value from a TOAST table, the server fetches all of it.
    return !VARATT_IS_EXTERNAL(varlena_of(value)) ||
           toast_get_compression_id(varlena_of(value)) != TOAST_LZ4_COMPRESSION_ID;
}

// Enough of the value's text to cut at the limit, or NULL if that would cost too much.
static const char *print_value(Oid type, Datum value, size_t limit, size_t space) {
    Oid output;
    bool is_varlena;
    getTypeOutputInfo(type, &output, &is_varlena);
    // One character more than the limit, so that the cut is noticed and splits no character.
    size_t prefix = limit + MAX_MULTIBYTE_CHAR_LEN;
    if (output == F_CSTRING_OUT || output == F_UNKNOWNOUT)
        return pnstrdup(DatumGetCString(value), prefix);
    if (!is_varlena)
        return OidOutputFunctionCall(output, value);

    size_t size = toast_raw_datum_size(value) - VARHDRSZ;
    if (size > prefix && prints_by_prefix(output, value)) {
        if (prefix > space)
            return NULL;
        value = PointerGetDatum(detoast_attr_slice(varlena_of(value), 0, prefix));
    } else if (size > Min(SMALL + MAX_STORED_PER_PRINTED * limit, space)) {
        return NULL;
    }
    return OidOutputFunctionCall(output, value);
}

static bool is_null(const ParamExternData *parameter) {
    return parameter->isnull || !OidIsValid(parameter->ptype);
}

// Appends one value. What printing it took is freed at once, since a numeric of a few bytes can
// print as 128 kB.
static void append_value(StringInfo all, const ParamExternData *parameter, MemoryContext scratch) {
    size_t limit = value_limit(), space = all->len < MAX_TEXT ? MAX_TEXT - all->len : 0;
    MemoryContext outer = MemoryContextSwitchTo(scratch);
    const char *value = print_value(parameter->ptype, parameter->value, limit, space);
    if (value)
        appendStringInfoStringQuoted(all, value, limit);
    else
        appendStringInfoString(all, OMITTED);
    MemoryContextSwitchTo(outer);
    MemoryContextReset(scratch);
}

// Allocates in the current memory context, and in a child of it.
static Text format_all(ParamListInfo parameters, TextBuffer *buffer) {
    MemoryContext scratch =
        AllocSetContextCreate(CurrentMemoryContext, "cmdstat parameter", ALLOCSET_SMALL_SIZES);
    StringInfoData all;
    initStringInfo(&all);
    for (int i = 0; i < parameters->numParams; i++) {
        const ParamExternData *parameter = &parameters->params[i];
        appendStringInfo(&all, "%s$%d = ", i > 0 ? ", " : "", i + 1);
        if (is_null(parameter))
            appendStringInfoString(&all, "NULL");
        else
            append_value(&all, parameter, scratch);
        // No event could carry them.
        if (all.len > MAX_TEXT)
            return text_of("");
    }
    Text text = {all.data, all.len};
    return text_buffer_copy(buffer, &text) ? text : text_of("");
}

// The size of a value that is in memory, and whose type prints every value without an error.
// For any other value, more than SMALL.
static size_t safe_size(const ParamExternData *parameter) {
    switch (is_null(parameter) ? BOOLOID : parameter->ptype) {
    case BOOLOID:
    case INT2OID:
    case INT4OID:
    case INT8OID:
    case OIDOID:
    case FLOAT4OID:
    case FLOAT8OID:
    case DATEOID:
    case TIMEOID:
    case TIMESTAMPOID:
    case TIMESTAMPTZOID:
    case INTERVALOID:
    case UUIDOID:
    case NAMEOID:
        return sizeof(Datum);
    case TEXTOID:
    case VARCHAROID:
    case BPCHAROID:
    case BYTEAOID:
    case NUMERICOID:
    case JSONOID:
    case JSONBOID:
    case INT4ARRAYOID:
    case INT8ARRAYOID:
    case TEXTARRAYOID:
    case VARCHARARRAYOID:
    case UUIDARRAYOID: {
        const struct varlena *value = varlena_of(parameter->value);
        if (!VARATT_IS_EXTERNAL(value) && !VARATT_IS_COMPRESSED(value))
            return VARSIZE_ANY(value);
        break;
    }
    }
    return SMALL + 1;
}

static bool cannot_fail(ParamListInfo parameters) {
    size_t total = 0;
    for (int i = 0; i < parameters->numParams && total <= SMALL; i++)
        total += safe_size(&parameters->params[i]);
    return total <= SMALL;
}

// A cancel, a timeout or a conflict with recovery, which is meant for the statement.
static bool is_interrupt(int sqlstate) {
    return ERRCODE_TO_CATEGORY(sqlstate) == ERRCODE_OPERATOR_INTERVENTION ||
           ERRCODE_TO_CATEGORY(sqlstate) == ERRCODE_TRANSACTION_ROLLBACK;
}

// Only a subtransaction can release what a failed output function held.
static Text format_in_subtransaction(ParamListInfo parameters, TextBuffer *buffer) {
    MemoryContext memory = CurrentMemoryContext;
    ResourceOwner owner = CurrentResourceOwner;
    bool exit_on_error = ExitOnAnyError;
    volatile Text text = {"", 0};
    ErrorData *volatile interrupt = NULL;

    BeginInternalSubTransaction(NULL);
    MemoryContextSwitchTo(memory);
    ExitOnAnyError = false;
    PG_TRY();
    {
        text = format_all(parameters, buffer);
        ReleaseCurrentSubTransaction();
    }
    PG_CATCH();
    {
        MemoryContextSwitchTo(memory);
        if (is_interrupt(geterrcode()))
            interrupt = CopyErrorData();
        FlushErrorState();
        RollbackAndReleaseCurrentSubTransaction();
    }
    PG_END_TRY();
    ExitOnAnyError = exit_on_error;
    MemoryContextSwitchTo(memory);
    CurrentResourceOwner = owner;
    if (interrupt)
        ThrowErrorData(interrupt);
    return text;
}

Text parameters_format(ParamListInfo parameters, TextBuffer *buffer) {
    if (parameters->paramFetch || !IsTransactionState() || IsInParallelMode())
        return text_of("");
    MemoryContext memory =
        AllocSetContextCreate(CurrentMemoryContext, "cmdstat parameters", ALLOCSET_DEFAULT_SIZES);
    MemoryContext outer = MemoryContextSwitchTo(memory);
    Text text = cannot_fail(parameters) ? format_all(parameters, buffer)
                                        : format_in_subtransaction(parameters, buffer);
    MemoryContextSwitchTo(outer);
    MemoryContextDelete(memory);
    return text;
}
