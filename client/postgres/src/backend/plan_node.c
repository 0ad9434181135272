#include "postgres.h"

#include "nodes/extensible.h"
#include "parser/parsetree.h"

#include "inlining.h"
#include "plan_node.h"

static const char *join_type(const Plan *plan) {
    switch (((const Join *)plan)->jointype) {
    case JOIN_INNER:
        return "Inner";
    case JOIN_LEFT:
        return "Left";
    case JOIN_FULL:
        return "Full";
    case JOIN_RIGHT:
        return "Right";
    case JOIN_SEMI:
        return "Semi";
    case JOIN_ANTI:
        return "Anti";
#if PG_VERSION_NUM >= 160000
    case JOIN_RIGHT_ANTI:
        return "Right Anti";
#endif
#if PG_VERSION_NUM >= 180000
    case JOIN_RIGHT_SEMI:
        return "Right Semi";
#endif
    default:
        return NULL;
    }
}

static Oid relation_at(const PlannedStmt *statement, Index position) {
    if (position == 0 || position > (Index)list_length(statement->rtable))
        return InvalidOid;
    const RangeTblEntry *entry = rt_fetch(position, statement->rtable);
    return entry->rtekind == RTE_RELATION ? entry->relid : InvalidOid;
}

static PlanNode scan(const char *name, const PlannedStmt *statement, const Plan *plan) {
    return (PlanNode){.name = name,
                      .relation = relation_at(statement, ((const Scan *)plan)->scanrelid)};
}

static PlanNode using_index(PlanNode node, Oid index, ScanDirection direction) {
    node.index = index;
    node.detail = ScanDirectionIsBackward(direction) ? "Backward" : NULL;
    return node;
}

static PlanNode aggregate(const Agg *plan) {
    static const char *const names[] = {[AGG_PLAIN] = "Aggregate",
                                        [AGG_SORTED] = "GroupAggregate",
                                        [AGG_HASHED] = "HashAggregate",
                                        [AGG_MIXED] = "MixedAggregate"};
    return (PlanNode){
        .prefix = DO_AGGSPLIT_SKIPFINAL(plan->aggsplit) ? "Partial"
                  : DO_AGGSPLIT_COMBINE(plan->aggsplit) ? "Finalize"
                                                        : NULL,
        .name = plan->aggstrategy < lengthof(names) ? names[plan->aggstrategy] : "Aggregate",
    };
}

static PlanNode modification(const PlannedStmt *statement, const ModifyTable *plan) {
    CmdType operation = plan->operation;
    return (PlanNode){.name = operation == CMD_INSERT   ? "Insert"
                              : operation == CMD_UPDATE ? "Update"
                              : operation == CMD_DELETE ? "Delete"
                                                        : "Merge",
                      .relation = relation_at(statement, plan->nominalRelation)};
}

#define NAMED(tag, text)                                                                           \
    case T_##tag:                                                                                  \
        return (PlanNode) {                                                                        \
            .name = text                                                                           \
        }

static PlanNode describe_kind(const PlannedStmt *statement, const Plan *plan) {
    switch (nodeTag(plan)) {
    case T_SeqScan:
        return scan("Seq Scan", statement, plan);
    case T_SampleScan:
        return scan("Sample Scan", statement, plan);
    case T_BitmapHeapScan:
        return scan("Bitmap Heap Scan", statement, plan);
    case T_TidScan:
        return scan("Tid Scan", statement, plan);
    case T_TidRangeScan:
        return scan("Tid Range Scan", statement, plan);
    case T_ForeignScan:
        return scan("Foreign Scan", statement, plan);
    case T_IndexScan: {
        const IndexScan *index = (const IndexScan *)plan;
        return using_index(scan("Index Scan", statement, plan), index->indexid,
                           index->indexorderdir);
    }
    case T_IndexOnlyScan: {
        const IndexOnlyScan *index = (const IndexOnlyScan *)plan;
        return using_index(scan("Index Only Scan", statement, plan), index->indexid,
                           index->indexorderdir);
    }
    case T_BitmapIndexScan:
        return (PlanNode){.name = "Bitmap Index Scan",
                          .index = ((const BitmapIndexScan *)plan)->indexid};
    case T_CustomScan: {
        const CustomScan *custom = (const CustomScan *)plan;
        PlanNode node = scan("Custom Scan", statement, plan);
        node.detail = custom->methods ? custom->methods->CustomName : NULL;
        node.members = custom->custom_plans;
        return node;
    }
    case T_NestLoop:
        return (PlanNode){.name = "Nested Loop", .detail = join_type(plan)};
    case T_MergeJoin:
        return (PlanNode){.name = "Merge Join", .detail = join_type(plan)};
    case T_HashJoin:
        return (PlanNode){.name = "Hash Join", .detail = join_type(plan)};
    case T_Append:
        return (PlanNode){.name = "Append", .members = ((const Append *)plan)->appendplans};
    case T_MergeAppend:
        return (PlanNode){.name = "Merge Append",
                          .members = ((const MergeAppend *)plan)->mergeplans};
    case T_BitmapAnd:
        return (PlanNode){.name = "BitmapAnd", .members = ((const BitmapAnd *)plan)->bitmapplans};
    case T_BitmapOr:
        return (PlanNode){.name = "BitmapOr", .members = ((const BitmapOr *)plan)->bitmapplans};
    case T_Agg:
        return aggregate((const Agg *)plan);
    case T_SetOp:
        return (PlanNode){.name = ((const SetOp *)plan)->strategy == SETOP_HASHED ? "HashSetOp"
                                                                                  : "SetOp"};
    case T_ModifyTable:
        return modification(statement, (const ModifyTable *)plan);
        // clang-format off
    NAMED(Result, "Result");
    NAMED(ProjectSet, "ProjectSet");
    NAMED(RecursiveUnion, "Recursive Union");
    NAMED(SubqueryScan, "Subquery Scan");
    NAMED(FunctionScan, "Function Scan");
    NAMED(ValuesScan, "Values Scan");
    NAMED(TableFuncScan, "Table Function Scan");
    NAMED(CteScan, "CTE Scan");
    NAMED(NamedTuplestoreScan, "Named Tuplestore Scan");
    NAMED(WorkTableScan, "WorkTable Scan");
    NAMED(Material, "Materialize");
    NAMED(Memoize, "Memoize");
    NAMED(Sort, "Sort");
    NAMED(IncrementalSort, "Incremental Sort");
    NAMED(Group, "Group");
    NAMED(WindowAgg, "WindowAgg");
    NAMED(Unique, "Unique");
    NAMED(Gather, "Gather");
    NAMED(GatherMerge, "Gather Merge");
    NAMED(Hash, "Hash");
    NAMED(LockRows, "LockRows");
    NAMED(Limit, "Limit");
        // clang-format on
    default:
        return (PlanNode){.name = "Unknown"};
    }
}

static bool gives_listed_rows(const Plan *plan) {
    return plan && (IsA(plan, Result) || IsA(plan, ValuesScan)) && !plan->lefttree;
}

PlanNode plan_node_describe(const PlannedStmt *statement, const Plan *plan) {
    PlanNode node = describe_kind(statement, plan);
    if (plan->parallel_aware)
        node.prefix = "Parallel";
    node.first = IsA(plan, SubqueryScan) ? ((const SubqueryScan *)plan)->subplan : plan->lefttree;
    node.second = plan->righttree;
    // An INSERT has one plan whether it lists one row or many.
    if (IsA(plan, ModifyTable) && ((const ModifyTable *)plan)->operation == CMD_INSERT &&
        gives_listed_rows(node.first))
        node.first = NULL;
    return node;
}

static uint64 mix(uint64 hash, uint64 value) {
    hash = (hash ^ value) * UINT64CONST(0x9e3779b97f4a7c15);
    return hash ^ hash >> 32;
}

static pg_noinline HOT_PATH uint64 hash_tree(uint64 hash, const PlannedStmt *statement,
                                             const Plan *plan, int depth) {
    if (!plan || depth > MAX_PLAN_DEPTH)
        return mix(hash, 1);
    PlanNode node = plan_node_describe(statement, plan);
    hash =
        mix(mix(mix(hash, (uintptr_t)node.name), (uintptr_t)node.prefix), (uintptr_t)node.detail);
    hash = mix(mix(hash, (uint64)node.relation << 32 | node.index), depth);
    const ListCell *cell;
    foreach (cell, plan->initPlan)
        hash = mix(hash, ((const SubPlan *)lfirst(cell))->plan_id);
    if (node.first)
        hash = hash_tree(hash, statement, node.first, depth + 1);
    if (node.second)
        hash = hash_tree(hash, statement, node.second, depth + 1);
    foreach (cell, node.members)
        hash = hash_tree(hash, statement, lfirst(cell), depth + 1);
    return hash;
}

uint64 plan_shape(const PlannedStmt *statement) {
    uint64 hash = hash_tree(0, statement, statement->planTree, 0);
    const ListCell *cell;
    foreach (cell, statement->subplans)
        hash = hash_tree(hash, statement, lfirst(cell), 0);
    return hash ? hash : 1;
}
