#include "postgres.h"

#include "common/hashfn.h"

#include "room.h"
#include "hash_table.h"
#include "lap.h"
#include "pending.h"
#include "report.h"

typedef struct Kept {
    Event event;
    Room text, parameters;
    char user[NAMEDATALEN];
} Kept;

// Lives in its portal's memory.
typedef struct Suspended {
    Kept kept;
    Portal portal;
    bool waiting;
    HashEntry by_portal;
    HashEntry by_source; // only while it is waiting
    MemoryContextCallback on_drop;
} Suspended;

static Kept held, resumed;
static Event *last;
static HashTable by_portal, by_source;

static bool keep(Kept *kept, const Event *event) {
    kept->event = *event;
    if (unlikely(event->user))
        report_pin_user(&kept->event, kept->user);
    return room_keep(&kept->text, &kept->event.text) &&
           room_keep(&kept->parameters, &kept->event.parameters);
}

static void discard(Kept *kept) {
    room_free(&kept->text);
    room_free(&kept->parameters);
}

static void move(Kept *to, Kept *from) {
    discard(to);
    *to = *from;
    if (to->event.user)
        to->event.user = to->user;
    *from = (Kept){0};
}

Event *pending_last(void) {
    return last;
}

static pg_noinline void report_held(void) {
    report_event(&held.event);
    room_trim(&held.text);
    room_trim(&held.parameters);
}

void pending_settle(void) {
    if (unlikely(last == &held.event))
        report_held();
    last = NULL;
}

APART void pending_hold(const Event *event) {
    pending_settle();
    if (keep(&held, event)) {
        last = &held.event;
    } else {
        Event now = *event;
        lap_end(&now);
        report_event(&now);
    }
}

static void portal_dropped(void *arg) {
    Suspended *it = arg;
    hash_table_remove(&by_portal, &it->by_portal);
    if (it->waiting)
        hash_table_remove(&by_source, &it->by_source);
    if (last == &it->kept.event) {
        // This may be its commit, which is not over yet.
        move(&held, &it->kept);
        last = &held.event;
    } else if (it->waiting) {
        report_event(&it->kept.event);
    }
    discard(&it->kept);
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
        Suspended *it = dlist_container(Suspended, by_portal.node, iter.cur);
        if (it->portal == portal)
            return it;
    }
    return NULL;
}

static Suspended *find_by_source(const char *source) {
    uint32 hash = hash_source(source);
    dlist_iter iter;
    dlist_foreach (iter, hash_table_chain(&by_source, hash)) {
        Suspended *it = dlist_container(Suspended, by_source.node, iter.cur);
        if (it->by_source.hash == hash && strcmp(it->portal->sourceText, source) == 0)
            return it;
    }
    return NULL;
}

static Suspended *watch(Portal portal) {
    Suspended *it = MemoryContextAllocExtended(portal->portalContext, sizeof *it,
                                               MCXT_ALLOC_NO_OOM | MCXT_ALLOC_ZERO);
    if (it) {
        it->portal = portal;
        it->on_drop = (MemoryContextCallback){.func = portal_dropped, .arg = it};
        MemoryContextRegisterResetCallback(portal->portalContext, &it->on_drop);
        hash_table_insert(&by_portal, &it->by_portal, hash_portal(portal));
    }
    return it;
}

pg_noinline void pending_suspend(Portal portal, const Event *event) {
    pending_settle();
    Suspended *it = portal ? find_by_portal(portal) : NULL;
    if (portal && !it)
        it = watch(portal);
    if (it && !it->waiting && keep(&it->kept, event)) {
        report_pin_user(&it->kept.event, it->kept.user);
        it->waiting = true;
        hash_table_insert(&by_source, &it->by_source, hash_source(portal->sourceText));
        last = &it->kept.event;
    } else {
        report_event(event);
    }
}

static pg_noinline bool resume(Portal portal, const char *source, Event *event) {
    Suspended *it = portal ? find_by_portal(portal) : find_by_source(source);
    if (!it || !it->waiting)
        return false;
    pending_settle();
    it->waiting = false;
    hash_table_remove(&by_source, &it->by_source);
    move(&resumed, &it->kept);
    const Event *earlier = &resumed.event;
    event->text = earlier->text;
    event->parameters = earlier->parameters;
    event->user = earlier->user;
    event->query_id = earlier->query_id;
    event->rows += earlier->rows;
    cost_add(&event->cost, &earlier->cost);
    return true;
}

bool pending_resume(Portal portal, const char *source, Event *event) {
    return unlikely(by_source.count > 0) && resume(portal, source, event);
}
