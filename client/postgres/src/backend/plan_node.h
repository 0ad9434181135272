// What an outline says of one node of a plan. The shape is a hash of the same facts.
#pragma once

#include "nodes/plannodes.h"

// Deeper nodes are left out, which bounds the stack that a walk takes.
#define MAX_PLAN_DEPTH 32

// The strings are constants, so their addresses can be hashed. All but `name` may be NULL.
typedef struct PlanNode {
    const char *prefix, *name, *detail;
    Oid relation, index;
    // Its children, apart from init plans: up to two, and then a list of any length.
    const Plan *first, *second;
    const List *members;
} PlanNode;

PlanNode plan_node_describe(const PlannedStmt *statement, const Plan *plan);

// A hash of the whole tree, never 0. It reads no catalog, and so tells apart some plans whose
// outlines are equal.
uint64 plan_shape(const PlannedStmt *statement);
