// What a backend writes to its stream. Records are not aligned.
#pragma once

typedef enum Counter {
    SHARED_BLKS_HIT,
    SHARED_BLKS_READ,
    SHARED_BLKS_DIRTIED,
    SHARED_BLKS_WRITTEN,
    TEMP_BLKS_READ,
    TEMP_BLKS_WRITTEN,
    WAL_BYTES,
    PLAN_NS,
    EXEC_NS,
    COUNTERS
} Counter;

enum {
    RECORD_CUT = 1,       // the text is only the start of the statement
    RECORD_NESTED = 2,    // it ran inside another statement
    RECORD_MONOTONIC = 4, // `end` is on the monotonic clock, not the wall clock
    RECORD_LABELS = 8,    // not an event: its text is the Labels of the events that follow
    RECORD_STORED = 16,   // the text is in the text store
};

// A text in the text store; 0 is none.
typedef uint32 TextId;

// Followed by the counters that are not zero, the text unless it is stored, and the parameters.
typedef struct Record {
    union {
        uint32 text_len;
        TextId text_id; // with RECORD_STORED
    };
    uint32 parameters_len;
    uint16 flags;
    uint16 counters; // a bit for each that follows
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
    char database[NAMEDATALEN];
    char user[NAMEDATALEN];
    char application[NAMEDATALEN];
} Labels;
