// What a backend writes to its stream. Records are not aligned.
#pragma once

// An event has room for 16 that are not zero. If it has more, the last ones are left out.
typedef enum Counter {
    SHARED_BLKS_HIT,
    WAL_BYTES,
    SHARED_BLKS_READ,
    SHARED_BLKS_DIRTIED,
    SHARED_BLKS_WRITTEN,
    TEMP_BLKS_READ,
    TEMP_BLKS_WRITTEN,
    PLAN_NS,
    EXEC_NS,
    SHARED_BLK_READ_US,
    SHARED_BLK_WRITE_US,
    TEMP_BLK_READ_US,
    TEMP_BLK_WRITE_US,
    LOCAL_BLKS_HIT,
    LOCAL_BLKS_READ,
    LOCAL_BLKS_WRITTEN,
    LOCAL_BLKS_DIRTIED,
    LOCAL_BLK_READ_US,
    LOCAL_BLK_WRITE_US,
    COUNTERS
} Counter;

// Runs its body for each counter whose bit is set, in their order.
#define for_each_counter(counter, bits)                                                            \
    for (uint32 rest_ = (bits), counter; rest_ && (counter = __builtin_ctz(rest_), true);          \
         rest_ &= rest_ - 1)

enum {
    RECORD_CUT = 1,       // the text is only the start of the statement
    RECORD_NESTED = 2,    // it ran inside another statement
    RECORD_MONOTONIC = 4, // `end` is on the monotonic clock, not the wall clock
    RECORD_LABELS = 8,    // not an event: its text is the Labels of the events that follow
    RECORD_STORED = 16,   // the text is in the text store
    RECORD_OUTLINE = 32,  // the plan's outline is in the record, not in the text store
};

// A text in the text store; 0 is none.
typedef uint32 TextId;

// Followed by the counters that are not zero, the text unless it is stored, the parameters, and
// the plan's outline unless that is stored.
typedef struct Record {
    union {
        uint32 text_len;
        TextId text_id; // with RECORD_STORED
    };
    uint32 parameters_len;
    union {
        TextId plan_id;
        uint32 outline_len; // with RECORD_OUTLINE
    };
    uint16 flags;
    uint32 counters; // a bit for each that follows
    int32 sqlstate;  // 0 is success
    int64 end;
    uint64 duration;
    uint64 rows;
    uint64 query_id;
} __attribute__((packed)) Record;

// The most text and parameters that the client library carries whole.
#define MAX_TEXT (16 << 20)

#define MAX_RECORD_HEAD (sizeof(Record) + COUNTERS * sizeof(uint64))

typedef struct Labels {
    int pid;
    bool backslash_escapes;
    char application[NAMEDATALEN];
    char database[NAMEDATALEN];
    char user[NAMEDATALEN];
} Labels;
