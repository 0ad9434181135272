#include "postgres.h"

#include "lib/ilist.h"

#include "room.h"
#include "lap.h"
#include "pending.h"
#include "report.h"

typedef struct Kept {
    Event event;
    Room text, parameters;
} Kept;

// Lives in its portal's memory.
typedef struct Suspended {
    Kept kept;
    Portal portal;
    bool waiting;
    dlist_node node;
    MemoryContextCallback on_drop;
} Suspended;

static Kept held, resumed;
static Event *last;
static dlist_head suspended = DLIST_STATIC_INIT(suspended);

static bool keep(Kept *kept, const Event *event) {
    kept->event = *event;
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
    dlist_delete(&it->node);
    if (last == &it->kept.event) {
        // This may be its commit, which is not over yet.
        move(&held, &it->kept);
        last = &held.event;
    } else if (it->waiting) {
        report_event(&it->kept.event);
    }
    discard(&it->kept);
}

static Suspended *find(Portal portal, const char *source) {
    dlist_iter iter;
    dlist_foreach (iter, &suspended) {
        Suspended *it = dlist_container(Suspended, node, iter.cur);
        if (portal ? it->portal == portal
                   : it->waiting && strcmp(it->portal->sourceText, source) == 0)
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
        dlist_push_head(&suspended, &it->node);
    }
    return it;
}

pg_noinline void pending_suspend(Portal portal, const Event *event) {
    pending_settle();
    Suspended *it = portal ? find(portal, portal->sourceText) : NULL;
    if (portal && !it)
        it = watch(portal);
    if (it && keep(&it->kept, event)) {
        it->waiting = true;
        last = &it->kept.event;
    } else {
        report_event(event);
    }
}

static pg_noinline bool resume(Portal portal, const char *source, Event *event) {
    Suspended *it = find(portal, source);
    if (!it || !it->waiting)
        return false;
    pending_settle();
    it->waiting = false;
    move(&resumed, &it->kept);
    const Event *earlier = &resumed.event;
    event->text = earlier->text;
    event->parameters = earlier->parameters;
    event->query_id = earlier->query_id;
    event->rows += earlier->rows;
    cost_add(&event->cost, &earlier->cost);
    return true;
}

bool pending_resume(Portal portal, const char *source, Event *event) {
    return unlikely(!dlist_is_empty(&suspended)) && resume(portal, source, event);
}
