// Literals decide which partitions a plan keeps, and how many arms an OR or a UNION ALL has, and
// neither makes another plan. So a partition is named by its root, and a repeated member of a list
// is written once.

#include "postgres.h"

#include "access/htup_details.h"
#include "catalog/partition.h"
#include "catalog/pg_class.h"
#include "utils/syscache.h"

#include "outline.h"
#include "plan_node.h"

#define MAX_OUTLINE 8192
// Repeated members take no room, so the time is bounded separately.
#define MAX_NODES 20000
#define MAX_SUBPLANS 256
#define ROOTS 1024
#define INDENT 2
#define ELLIPSIS "...\n"

typedef struct Writer {
    const PlannedStmt *statement;
    size_t len;
    int nodes;
    int partitions; // how many have been named so far
    bool is_full;
    bool is_init_plan[MAX_SUBPLANS];
} Writer;

static char outline[MAX_OUTLINE + sizeof ELLIPSIS];

static void append(Writer *writer, const char *words) {
    for (; *words && !writer->is_full; words++) {
        // A quoted name can hold a line break.
        outline[writer->len++] = (unsigned char)*words < ' ' ? '?' : *words;
        writer->is_full = writer->len >= MAX_OUTLINE;
    }
}

// Finding a root scans pg_inherits, which the server does not cache.
static Oid root_of(Oid partition) {
    static struct Root { Oid partition, root; } roots[ROOTS];
    struct Root *known = &roots[partition % ROOTS];
    if (known->partition != partition) {
        List *ancestors = get_partition_ancestors(partition);
        *known = (struct Root){partition, ancestors ? llast_oid(ancestors) : partition};
        list_free(ancestors);
    }
    return known->root;
}

// Returns whether it is a partition. The name of one that has been dropped stays as it is.
static bool read_name(Oid relation, NameData *name) {
    HeapTuple tuple = SearchSysCache1(RELOID, ObjectIdGetDatum(relation));
    if (!tuple)
        return false;
    Form_pg_class class = (Form_pg_class)GETSTRUCT(tuple);
    bool is_partition = class->relispartition;
    *name = class->relname;
    ReleaseSysCache(tuple);
    return is_partition;
}

static void append_relation(Writer *writer, const char *word, Oid relation) {
    if (!OidIsValid(relation))
        return;
    NameData name = {"?"};
    if (read_name(relation, &name)) {
        read_name(root_of(relation), &name);
        writer->partitions++;
    }
    append(writer, word);
    append(writer, NameStr(name));
}

static void write_line(Writer *writer, PlanNode node, int depth) {
    size_t start = writer->len;
    writer->is_full |= ++writer->nodes > MAX_NODES;
    for (int i = 0; i < depth * INDENT; i++)
        append(writer, " ");
    if (node.prefix) {
        append(writer, node.prefix);
        append(writer, " ");
    }
    append(writer, node.name);
    if (node.detail) {
        append(writer, " (");
        append(writer, node.detail);
        append(writer, ")");
    }
    append_relation(writer, " using ", node.index);
    append_relation(writer, " on ", node.relation);
    if (writer->is_full)
        writer->len = start;
    else
        outline[writer->len++] = '\n';
}

// The end of the subtree whose first line, of this depth, begins at `start`.
static size_t subtree_end(const Writer *writer, size_t start, int depth) {
    size_t at = start;
    do
        at = (char *)memchr(outline + at, '\n', writer->len - at) - outline + 1;
    while (at < writer->len && outline[at + depth * INDENT] == ' ');
    return at;
}

// The subtrees from `first` are siblings. Removes the one at `last` if it repeats another, and
// otherwise, if they are `sorted`, moves it to its place.
static void merge_sibling(Writer *writer, size_t first, size_t last, int depth, bool sorted) {
    static char moved[MAX_OUTLINE];
    size_t len = writer->len - last, place = last;
    if (writer->is_full)
        return;
    for (size_t at = first, end; at < last; at = end) {
        end = subtree_end(writer, at, depth);
        int order = memcmp(outline + last, outline + at, Min(len, end - at));
        if (order == 0 && len == end - at) {
            writer->len = last;
            return;
        }
        if (sorted && (order < 0 || (order == 0 && len < end - at)))
            place = Min(place, at);
    }
    memcpy(moved, outline + last, len);
    memmove(outline + place + len, outline + place, last - place);
    memcpy(outline + place, moved, len);
}

static void write_tree(Writer *writer, const Plan *plan, int depth);

static void write_subplan(Writer *writer, const char *kind, int index, int depth) {
    const Plan *plan = list_nth(writer->statement->subplans, index);
    if (plan) {
        write_line(writer, (PlanNode){.name = kind}, depth);
        write_tree(writer, plan, depth + 1);
    }
}

static int subplan_count(const Writer *writer) {
    return Min(list_length(writer->statement->subplans), MAX_SUBPLANS);
}

static void write_init_plans(Writer *writer, const Plan *plan, int depth) {
    size_t first = writer->len;
    const ListCell *cell;
    foreach (cell, plan->initPlan) {
        int index = ((const SubPlan *)lfirst(cell))->plan_id - 1;
        if (index >= 0 && index < subplan_count(writer)) {
            size_t last = writer->len;
            writer->is_init_plan[index] = true;
            write_subplan(writer, "InitPlan", index, depth);
            merge_sibling(writer, first, last, depth, false);
        }
    }
}

// Returns whether they all scan partitions in one way.
static bool write_members(Writer *writer, const List *members, int depth) {
    size_t first = writer->len;
    int partitions = writer->partitions;
    const ListCell *cell;
    foreach (cell, members) {
        size_t last = writer->len;
        write_tree(writer, lfirst(cell), depth);
        merge_sibling(writer, first, last, depth, writer->partitions > partitions);
    }
    return writer->partitions > partitions && !writer->is_full &&
           subtree_end(writer, first, depth) == writer->len;
}

static void write_tree(Writer *writer, const Plan *plan, int depth) {
    if (!plan || writer->is_full)
        return;
    if (depth > MAX_PLAN_DEPTH) {
        write_line(writer, (PlanNode){.name = "..."}, depth);
        return;
    }
    size_t start = writer->len;
    PlanNode node = plan_node_describe(writer->statement, plan);
    write_line(writer, node, depth);
    write_tree(writer, node.first, depth + 1);
    write_tree(writer, node.second, depth + 1);
    // The planner leaves out the Append of a single partition, so that of several goes too.
    if (write_members(writer, node.members, depth + 1) &&
        (IsA(plan, Append) || IsA(plan, MergeAppend))) {
        writer->len = start;
        write_tree(writer, linitial(node.members), depth);
    }
    write_init_plans(writer, plan, depth + 1);
}

// Only an expression says whose such a subplan is, so they all go under the root.
static void write_other_subplans(Writer *writer) {
    size_t first = writer->len;
    // An init plan has a lower number than the subplan that it belongs to.
    for (int index = subplan_count(writer) - 1; index >= 0; index--) {
        size_t last = writer->len;
        if (!writer->is_init_plan[index]) {
            write_subplan(writer, "SubPlan", index, 1);
            merge_sibling(writer, first, last, 1, true);
        }
    }
}

Text outline_of(const PlannedStmt *statement) {
    Writer writer = {.statement = statement};
    write_tree(&writer, statement->planTree, 0);
    write_other_subplans(&writer);
    if (writer.is_full || writer.len == 0)
        writer.len = stpcpy(outline + writer.len, ELLIPSIS) - outline;
    return (Text){outline, writer.len - 1};
}
