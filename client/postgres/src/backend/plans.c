#include "postgres.h"

#include "access/xact.h"

#include "inlining.h"
#include "outline.h"
#include "plan_node.h"
#include "plans.h"
#include "report.h"
#include "running.h"
#include "text_store.h"

#define SETS 128
#define WAYS 4
#define MEMO_BITS 6
// After the store has refused an outline, the runs between tries double this many times.
#define MAX_BACKOFF 8

typedef struct CachedShape {
    uint64 shape; // 0 if free
    TextId id;
    uint16 runs_until_retry, failures;
} CachedShape;

// A set fills one cache line.
static CachedShape shapes[SETS * WAYS] pg_attribute_aligned(64);
// For each entry that has no id: its outline, from malloc.
static Text outlines[SETS * WAYS];
static HOT_DATA uint64 kept_shape;
static HOT_DATA uint32 forgotten;

// Shapes by the address of their plan, so that a cached plan is not walked at each run. The
// address is only compared. Another plan can get it only after a call of the planner, or as a copy
// of an older plan, which the address and the cost of its tree tell apart.
static struct Memo {
    const PlannedStmt *statement;
    uint64 planner_calls;
    uint64 tree;
    uint64 shape;
} memos[1 << MEMO_BITS] pg_attribute_aligned(64);
static HOT_DATA uint64 planner_calls;
// The planner's last plan, until it is run. As a rule that happens only once, and needs no memo.
static HOT_DATA const PlannedStmt *just_planned;

void plans_planned(const PlannedStmt *statement) {
    planner_calls++;
    just_planned = statement;
}

static CachedShape *set_of(uint64 shape) {
    return &shapes[shape % SETS * WAYS];
}

void plans_prefetch(void) {
    __builtin_prefetch(set_of(kept_shape));
}

static CachedShape *find(uint64 shape) {
    CachedShape *set = set_of(shape);
    for (int way = 0; way < WAYS; way++) {
        if (likely(set[way].shape == shape))
            return &set[way];
    }
    return NULL;
}

pg_noinline HOT_PATH TextId plans_id_of(uint64 shape) {
    const CachedShape *cached = find(shape);
    return likely(cached) ? cached->id : 0;
}

KnownPlan plans_find(uint64 shape) {
    const CachedShape *cached = shape != 0 ? find(shape) : NULL;
    if (!cached)
        return (KnownPlan){0};
    if (likely(cached->id != 0))
        return (KnownPlan){.id = cached->id};
    return (KnownPlan){.outline = outlines[cached - shapes]};
}

static void free_outline(const CachedShape *cached) {
    free((char *)outlines[cached - shapes].ptr);
    outlines[cached - shapes] = (Text){0};
}

static void forget(CachedShape *cached) {
    if (cached->shape == 0)
        return;
    if (cached->id != 0) {
        running_forget_plan(cached->id);
        text_store_release(cached->id);
    } else {
        free_outline(cached);
    }
    *cached = (CachedShape){0};
    forgotten++;
}

void plans_release_all(void) {
    for (size_t i = 0; i < lengthof(shapes); i++)
        forget(&shapes[i]);
}

static CachedShape *make_room(uint64 shape) {
    static unsigned turn;
    CachedShape *set = set_of(shape);
    for (int way = 0; way < WAYS; way++) {
        if (set[way].shape == 0)
            return &set[way];
    }
    CachedShape *victim = &set[++turn % WAYS];
    if (victim->shape == kept_shape)
        victim = &set[++turn % WAYS];
    forget(victim);
    return victim;
}

static COLD_PATH void learn(uint64 shape, const PlannedStmt *statement) {
    if (!report_is_connected() || !IsTransactionState())
        return;
    Text outline = outline_of(statement);
    CachedShape *cached = make_room(shape);
    cached->id = text_store_acquire(outline);
    if (cached->id == 0) {
        Text *copy = &outlines[cached - shapes];
        copy->ptr = strndup(outline.ptr, outline.len);
        if (!copy->ptr)
            return;
        copy->len = outline.len;
    }
    cached->shape = shape;
}

static COLD_PATH void try_to_store(CachedShape *cached) {
    if (cached->runs_until_retry > 0) {
        cached->runs_until_retry--;
        return;
    }
    cached->id = text_store_acquire(outlines[cached - shapes]);
    if (cached->id != 0) {
        free_outline(cached);
    } else {
        cached->failures = Min(cached->failures + 1, MAX_BACKOFF);
        cached->runs_until_retry = (1U << cached->failures) - 1;
    }
}

static uint64 remembered_shape(const PlannedStmt *statement) {
    if (statement == just_planned) {
        just_planned = NULL;
        return plan_shape(statement);
    }
    uint64 tree;
    memcpy(&tree, &statement->planTree->total_cost, sizeof tree);
    tree ^= (uintptr_t)statement->planTree;
    struct Memo *memo =
        &memos[(uint64)(uintptr_t)statement * UINT64CONST(0x9e3779b97f4a7c15) >> (64 - MEMO_BITS)];
    if (memo->statement != statement || memo->planner_calls != planner_calls || memo->tree != tree)
        *memo = (struct Memo){statement, planner_calls, tree, plan_shape(statement)};
    return memo->shape;
}

pg_noinline HOT_PATH uint64 plans_shape_of(const PlannedStmt *statement) {
    if (unlikely(!statement->planTree))
        return 0;
    uint64 shape = remembered_shape(statement);
    CachedShape *cached = find(shape);
    if (unlikely(!cached))
        learn(shape, statement);
    else if (unlikely(cached->id == 0))
        try_to_store(cached);
    return shape;
}

void plans_find_top(const PlannedStmt *statement, TopPlan *plan) {
    if (unlikely(plan->id == 0) || unlikely(plan->forgotten != forgotten)) {
        plan->shape = plans_shape_of(statement);
        plan->id = plans_id_of(plan->shape);
        plan->forgotten = forgotten;
    }
    kept_shape = plan->shape;
}
