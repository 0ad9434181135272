// A hash table whose entries are embedded in what they index. Unlike the server's own tables it
// raises no error: if it cannot grow, its chains get longer. Keys need not be unique.
#pragma once

#include "lib/ilist.h"

typedef struct HashEntry {
    dlist_node node;
    uint32 hash;
} HashEntry;

// All zeroes is an empty table.
typedef struct HashTable {
    dlist_head *buckets; // NULL while `only_bucket` serves
    dlist_head only_bucket;
    uint32 mask, count;
} HashTable;

// The chain of HashEntry nodes that holds all with this hash, the newest first.
static inline dlist_head *hash_table_chain(HashTable *table, uint32 hash) {
    return table->buckets ? &table->buckets[hash & table->mask] : &table->only_bucket;
}

void hash_table_insert(HashTable *table, HashEntry *entry, uint32 hash);

void hash_table_remove(HashTable *table, HashEntry *entry);
