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

// Keeps this shape, instead of the last one that was given, however many others come.
void plans_keep(uint64 shape);

// Call it whenever the planner has returned.
void plans_planned(void);

// Gives up the references to outlines. Call it after the process's last event.
void plans_release_all(void);
