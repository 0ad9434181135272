#include "postgres.h"

#include "hash_table.h"

// Most sessions never have more entries than this, and so never allocate.
#define MAX_WITHOUT_BUCKETS 4

static void grow(HashTable *table) {
    uint32 size = (table->mask + 1) * 8;
    dlist_head *buckets = calloc(size, sizeof *buckets);
    if (!buckets)
        return;
    for (uint32 i = 0; i <= table->mask; i++) {
        dlist_head *chain = hash_table_chain(table, i);
        while (!dlist_is_empty(chain)) {
            HashEntry *entry = dlist_container(HashEntry, node, dlist_pop_head_node(chain));
            dlist_push_tail(&buckets[entry->hash & (size - 1)], &entry->node);
        }
    }
    free(table->buckets);
    table->buckets = buckets;
    table->mask = size - 1;
}

void hash_table_insert(HashTable *table, HashEntry *entry, uint32 hash) {
    if (++table->count > Max(table->mask, MAX_WITHOUT_BUCKETS))
        grow(table);
    entry->hash = hash;
    dlist_push_head(hash_table_chain(table, hash), &entry->node);
}

void hash_table_remove(HashTable *table, HashEntry *entry) {
    dlist_delete(&entry->node);
    if (--table->count == 0) {
        free(table->buckets);
        *table = (HashTable){0};
    }
}
