// The plans that this process has run lately, by their shape. Each has its outline in the text
// store, which is written only for a shape that is not here.
#pragma once

#include "nodes/plannodes.h"

#include "record.h"
#include "text.h"

// All zeroes is no plan.
typedef struct KnownPlan {
    TextId id;
    Text outline; // only if the text store has not taken it
} KnownPlan;

// The shape of a plan that is about to run, or 0. It may read the catalogs.
uint64 plans_shape_of(const PlannedStmt *statement);

// The result lasts until the next call of `plans_shape_of`. That may also forget a shape, so an
// event looks its plan up only when it is written.
KnownPlan plans_find(uint64 shape);
// Its `id` alone.
TextId plans_id_of(uint64 shape);

// What was found for a cached plan. All zeroes is nothing.
typedef struct TopPlan {
    uint64 shape;
    TextId id;        // 0 if the text store has not taken the outline
    uint32 forgotten; // how many shapes had been forgotten by then
} TopPlan;

// Fills in `plan` for a top-level statement, unless it is still valid; it must then be of the same
// plan. The shape is kept until the next call, however many others come.
void plans_find_top(const PlannedStmt *statement, TopPlan *plan);

// Call it whenever the planner has returned.
void plans_planned(const PlannedStmt *statement);

// Begins to fetch what is known of the last top-level plan, which the next is often like.
void plans_prefetch(void);

// Gives up the references to outlines. Call it after the process's last event.
void plans_release_all(void);
