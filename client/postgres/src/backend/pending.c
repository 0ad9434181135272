#include "postgres.h"

#include "common/hashfn.h"

#include "hash_table.h"
#include "pending.h"
#include "report.h"
#include "statement_clock.h"
#include "text_buffer.h"

// An event with its own copies of its texts, except for a text that has an id.
typedef struct SavedEvent {
    Event event;
    TextBuffer text, parameters;
    char user[NAMEDATALEN];
} SavedEvent;

// A portal that has been suspended. This is allocated in the portal's memory.
typedef struct Suspended {
    SavedEvent saved;
    Portal portal;
    bool waiting; // false while the portal runs again
    HashEntry by_portal;
    HashEntry by_source; // only while it is waiting
    MemoryContextCallback on_drop;
} Suspended;

static HOT_DATA SavedEvent held;
static HOT_DATA Event *last;
static HOT_DATA HashTable by_source;
static SavedEvent resumed;
static HashTable by_portal;

static bool save(SavedEvent *saved, const Event *event) {
    event_copy(&saved->event, event);
    if (unlikely(event->user))
        report_pin_user(&saved->event, saved->user);
    return (event->text_id || text_buffer_copy(&saved->text, &saved->event.text)) &&
           text_buffer_copy(&saved->parameters, &saved->event.parameters);
}

static void free_saved(SavedEvent *saved) {
    text_buffer_free(&saved->text);
    text_buffer_free(&saved->parameters);
}

static void move_saved(SavedEvent *to, SavedEvent *from) {
    free_saved(to);
    *to = *from;
    if (to->event.user)
        to->event.user = to->user;
    *from = (SavedEvent){0};
}

Event *pending_last(void) {
    return last;
}

static WARM_PATH void report_held_with_copies(void) {
    report_event(&held.event);
    text_buffer_trim(&held.text);
    text_buffer_trim(&held.parameters);
}

static bool needs_copies(const Event *event) {
    return unlikely((event->text_id == 0) | (event->parameters.len > 0) | (event->user != NULL));
}

static pg_noinline HOT_PATH void flush_last(void) {
    const Event *event = last;
    last = NULL;
    if (unlikely(event != &held.event))
        return;
    if (needs_copies(event))
        report_held_with_copies();
    else
        report_event(event);
}

void pending_flush(void) {
    if (unlikely(last))
        flush_last();
}

static WARM_PATH void hold_with_copies(const Event *event) {
    if (save(&held, event)) {
        last = &held.event;
    } else {
        Event now = *event;
        statement_clock_charge(&now);
        report_event(&now);
    }
}

void pending_hold(const Event *event) {
    if (!needs_copies(event)) {
        last = IN_REGISTER(&held.event);
        event_copy(last, event);
    } else {
        hold_with_copies(event);
    }
}

void pending_forget_text(TextId id) {
    if (last != &held.event || held.event.text_id != id)
        return;
    if (text_buffer_copy(&held.text, &held.event.text))
        held.event.text_id = 0;
    else
        pending_flush();
}

static void on_portal_dropped(void *arg) {
    Suspended *suspended = arg;
    hash_table_remove(&by_portal, &suspended->by_portal);
    if (suspended->waiting)
        hash_table_remove(&by_source, &suspended->by_source);
    if (last == &suspended->saved.event) {
        // The portal may be dropped by the commit that its statement is still to be charged for.
        move_saved(&held, &suspended->saved);
        last = &held.event;
    } else if (suspended->waiting) {
        report_event(&suspended->saved.event);
    }
    free_saved(&suspended->saved);
}

static uint32 hash_portal(Portal portal) {
    return murmurhash32((uint32)((uintptr_t)portal >> 3));
}

static uint32 hash_source(const char *source) {
    return hash_bytes((const unsigned char *)source, strlen(source));
}

// The portal is only compared: a COMMIT or ROLLBACK has freed its own by the time it completes.
static Suspended *find_by_portal(Portal portal) {
    dlist_iter iter;
    dlist_foreach (iter, hash_table_chain(&by_portal, hash_portal(portal))) {
        Suspended *suspended = dlist_container(Suspended, by_portal.node, iter.cur);
        if (suspended->portal == portal)
            return suspended;
    }
    return NULL;
}

static Suspended *find_by_source(const char *source) {
    uint32 hash = hash_source(source);
    dlist_iter iter;
    dlist_foreach (iter, hash_table_chain(&by_source, hash)) {
        Suspended *suspended = dlist_container(Suspended, by_source.node, iter.cur);
        if (suspended->by_source.hash == hash && strcmp(suspended->portal->sourceText, source) == 0)
            return suspended;
    }
    return NULL;
}

static Suspended *track_portal(Portal portal) {
    Suspended *suspended = MemoryContextAllocExtended(portal->portalContext, sizeof *suspended,
                                                      MCXT_ALLOC_NO_OOM | MCXT_ALLOC_ZERO);
    if (suspended) {
        suspended->portal = portal;
        suspended->on_drop = (MemoryContextCallback){.func = on_portal_dropped, .arg = suspended};
        MemoryContextRegisterResetCallback(portal->portalContext, &suspended->on_drop);
        hash_table_insert(&by_portal, &suspended->by_portal, hash_portal(portal));
    }
    return suspended;
}

pg_noinline void pending_suspend(Portal portal, const Event *event) {
    pending_flush();
    Suspended *suspended = portal ? find_by_portal(portal) : NULL;
    if (portal && !suspended)
        suspended = track_portal(portal);
    // A portal can outlast its prepared statement, so it keeps a copy of the text.
    Event unshared = *event;
    unshared.text_id = unshared.plan_id = 0;
    if (suspended && !suspended->waiting && save(&suspended->saved, &unshared)) {
        report_pin_user(&suspended->saved.event, suspended->saved.user);
        suspended->waiting = true;
        hash_table_insert(&by_source, &suspended->by_source, hash_source(portal->sourceText));
        last = &suspended->saved.event;
    } else {
        report_event(event);
    }
}

static pg_noinline bool resume(Portal portal, const char *source, Event *event) {
    Suspended *suspended = portal ? find_by_portal(portal) : find_by_source(source);
    if (!suspended || !suspended->waiting)
        return false;
    pending_flush();
    suspended->waiting = false;
    hash_table_remove(&by_source, &suspended->by_source);
    move_saved(&resumed, &suspended->saved);
    const Event *earlier = &resumed.event;
    event->text = earlier->text;
    event->text_id = 0;
    event->parameters = earlier->parameters;
    event->user = earlier->user;
    event->query_id = earlier->query_id;
    event->shape = earlier->shape;
    event->plan_id = 0;
    event->rows += earlier->rows;
    cost_add(&event->cost, &earlier->cost);
    return true;
}

bool pending_resume(Portal portal, const char *source, Event *event) {
    return unlikely(by_source.count > 0) && resume(portal, source, event);
}
