#include "postgres.h"

#include "access/parallel.h"
#include "tcop/pquery.h"

#include "message.h"
#include "nesting.h"
#include "settings.h"
#include "top.h"

HOT_DATA Nesting nesting;

static bool is_active_portals(const char *source) {
    return likely(ActivePortal) && likely(ActivePortal->sourceText == source);
}

// The depth is not enough, since deferred triggers also run at depth 0. The texts are compared by
// content because a portal and the Bind or Execute message each have their own copy. That is
// not needed for the first portal in a message if it has a statement's name, as only a Bind gives.
bool nesting_is_top_level(const char *source) {
    if (unlikely(nesting.depth > 0))
        return false;
    const char *text = message_text_in_first_hook();
    if (unlikely(!text) || unlikely(!source) || !is_active_portals(source))
        return false;
    return (likely(ActivePortal->prepStmtName) && likely(top_is_between_statements())) ||
           source == text || strcmp(source, text) == 0;
}

// EXECUTE runs its plan in a portal that is hidden from pg_cursors.
static bool is_part_of(const Utility *utility, const char *source) {
    return source == utility->source ||
           (is_active_portals(source) && ActivePortal != utility->portal && !ActivePortal->visible);
}

bool nesting_is_nested(void) {
    return nesting.depth > 0 || top_has_client;
}

Owner nesting_owner(const char *source, bool is_plan) {
    if (!source)
        return OWNER_NOBODY;
    if (nesting_is_top_level(source))
        return OWNER_TOP;
    const Utility *caller = nesting_caller();
    if (is_plan && caller && is_part_of(caller, source))
        return caller->top ? OWNER_TOP : OWNER_NOBODY;
    bool tracked = settings.track >= (nesting_is_nested() ? TRACK_ALL : TRACK_TOP);
    return tracked && !IsParallelWorker() ? OWNER_ITSELF : OWNER_NOBODY;
}
