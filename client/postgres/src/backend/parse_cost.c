#include "postgres.h"

#include "common/hashfn.h"

#include "inlining.h"
#include "parse_cost.h"

static struct ParseCost {
    uint32 key; // 0 if free
    EventCost cost;
} kept[8];
static unsigned next_entry;
HOT_DATA unsigned parse_cost_count;

// A cheap hash of a text, never 0. A collision only moves the time of one Parse to another
// statement.
static uint32 parse_key(Text text) {
    size_t tail = Min(text.len, 24);
    return (hash_bytes((const unsigned char *)text_end(text) - tail, tail) + text.len * 2) | 1;
}

void parse_cost_keep(Text text, const EventCost *cost) {
    struct ParseCost *entry = &kept[parse_cost_count == 0 ? 0 : ++next_entry % lengthof(kept)];
    parse_cost_count += entry->key == 0;
    *entry = (struct ParseCost){parse_key(text), *cost};
}

pg_noinline void parse_cost_charge(const char *text, EventCost *cost) {
    uint32 key = parse_key(text_of(text));
    for (size_t i = 0; i < lengthof(kept) && parse_cost_count > 0; i++) {
        if (kept[i].key == key) {
            cost_add(cost, &kept[i].cost);
            kept[i].key = 0;
            parse_cost_count--;
        }
    }
}
