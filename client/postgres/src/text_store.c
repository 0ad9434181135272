#include "postgres.h"

#include "common/hashfn.h"
#include "port/atomics.h"

#include "settings.h"
#include "text_store.h"

#define CELL_TEXT 236
#define CELLS_PER_BUCKET 4

// A text is a chain of cells, and its id is the number of the first. Cell 0 is never used.
typedef struct Cell {
    uint32 next_cell; // in its text, or in the free list

    // Only in a text's first cell.
    TextId next_text; // in its bucket, or among the retired
    uint32 hash, len;
    pg_atomic_uint32 references;

    char bytes[CELL_TEXT];
} Cell;

typedef struct Store {
    pg_atomic_flag busy;
    pg_atomic_uint32 has_garbage; // whether a text may have lost its last reference
    TextId retired;
    uint32 free_list, free_count;
    uint32 first_unused; // the cells from here on are untouched, and so take no memory yet
} Store;

static Store *store;
static Cell *cells;
static TextId *buckets;

// The cells take a quarter of cmdstat.buffer_size.
TextId text_store_id_limit(void) {
    return settings.buffer_kb * (1024 / sizeof(Cell)) / 4;
}

static uint32 bucket_count(void) {
    return text_store_id_limit() / CELLS_PER_BUCKET;
}

static Size cells_offset(void) {
    return CACHELINEALIGN(sizeof(Store) + bucket_count() * sizeof(TextId));
}

Size text_store_size(void) {
    return cells_offset() + text_store_id_limit() * sizeof(Cell);
}

void text_store_attach(void *memory, bool initialise) {
    store = memory;
    buckets = (TextId *)(store + 1);
    cells = (Cell *)((char *)memory + cells_offset());
    if (initialise) {
        memset(memory, 0, cells_offset());
        pg_atomic_init_flag(&store->busy);
        pg_atomic_init_u32(&store->has_garbage, 0);
        store->first_unused = 1;
        store->free_count = text_store_id_limit() - 1;
    }
}

static bool equals(TextId id, Text text) {
    if (cells[id].len != text.len)
        return false;
    for (size_t at = 0; at < text.len; at += CELL_TEXT, id = cells[id].next_cell) {
        if (memcmp(cells[id].bytes, text.ptr + at, Min(text.len - at, CELL_TEXT)) != 0)
            return false;
    }
    return true;
}

static uint32 take_cell(void) {
    store->free_count--;
    uint32 cell = store->free_list;
    if (cell == 0)
        return store->first_unused++;
    store->free_list = cells[cell].next_cell;
    return cell;
}

static TextId add(Text text, uint32 hash, TextId *bucket) {
    if (text.len > (size_t)store->free_count * CELL_TEXT)
        return 0;
    TextId id = 0;
    uint32 *link = &id;
    for (size_t at = 0; at < text.len; at += CELL_TEXT) {
        *link = take_cell();
        memcpy(cells[*link].bytes, text.ptr + at, Min(text.len - at, CELL_TEXT));
        link = &cells[*link].next_cell;
    }
    *link = 0;
    cells[id].hash = hash;
    cells[id].len = text.len;
    pg_atomic_init_u32(&cells[id].references, 0);
    cells[id].next_text = *bucket;
    return *bucket = id;
}

TextId text_store_acquire(Text text) {
    uint32 hash = hash_bytes((const unsigned char *)text.ptr, text.len);
    TextId *bucket = &buckets[hash % bucket_count()];
    if (!pg_atomic_test_set_flag(&store->busy))
        return 0;
    TextId id = *bucket;
    while (id != 0 && !(cells[id].hash == hash && equals(id, text)))
        id = cells[id].next_text;
    if (id == 0)
        id = add(text, hash, bucket);
    if (id != 0)
        pg_atomic_fetch_add_u32(&cells[id].references, 1);
    pg_atomic_clear_flag(&store->busy);
    return id;
}

// The subtraction is a full barrier, so whoever sees it also sees the backend's last record.
void text_store_release(TextId id) {
    if (pg_atomic_sub_fetch_u32(&cells[id].references, 1) == 0)
        pg_atomic_write_u32(&store->has_garbage, 1);
}

size_t text_store_len(TextId id) {
    return cells[id].len;
}

void text_store_read(TextId id, char *to) {
    size_t len = cells[id].len;
    for (size_t at = 0; at < len; at += CELL_TEXT, id = cells[id].next_cell)
        memcpy(to + at, cells[id].bytes, Min(len - at, CELL_TEXT));
}

static void retire_from(TextId *link) {
    while (*link != 0) {
        TextId id = *link;
        if (pg_atomic_read_u32(&cells[id].references) > 0) {
            link = &cells[id].next_text;
        } else {
            *link = cells[id].next_text;
            cells[id].next_text = store->retired;
            store->retired = id;
        }
    }
}

bool text_store_retire(void) {
    if (pg_atomic_read_u32(&store->has_garbage) && pg_atomic_test_set_flag(&store->busy)) {
        pg_atomic_exchange_u32(&store->has_garbage, 0);
        for (uint32 i = 0, count = bucket_count(); i < count; i++)
            retire_from(&buckets[i]);
        pg_atomic_clear_flag(&store->busy);
    }
    pg_read_barrier();
    return store->retired != 0;
}

bool text_store_free_retired(void (*forget)(TextId id)) {
    if (!pg_atomic_test_set_flag(&store->busy))
        return false;
    for (; store->retired != 0; store->retired = cells[store->retired].next_text) {
        forget(store->retired);
        for (uint32 cell = store->retired, next; cell != 0; cell = next) {
            next = cells[cell].next_cell;
            cells[cell].next_cell = store->free_list;
            store->free_list = cell;
            store->free_count++;
        }
    }
    pg_atomic_clear_flag(&store->busy);
    return true;
}
