CREATE TABLE scopes (
    id          INTEGER PRIMARY KEY,
    plan        TEXT NOT NULL,
    dialect     TEXT NOT NULL,
    application TEXT NOT NULL,
    tags        TEXT NOT NULL,
    periods     INTEGER NOT NULL,
    UNIQUE (plan, dialect, application, tags)
) STRICT;

CREATE TABLE parts (
    period_id INTEGER NOT NULL,
    group_id  INTEGER NOT NULL,
    scope_id  INTEGER NOT NULL,
    calls     ANY NOT NULL,
    errors    ANY NOT NULL,
    total_ns  ANY NOT NULL,
    details   TEXT,
    figures   BLOB,
    PRIMARY KEY (period_id, group_id, scope_id)
) STRICT, WITHOUT ROWID;

CREATE TABLE plans (
    plan    TEXT PRIMARY KEY,
    outline TEXT NOT NULL
) STRICT;

CREATE TABLE episodes (
    id          INTEGER PRIMARY KEY,
    number      INTEGER NOT NULL,
    since_ns    INTEGER NOT NULL,
    until_ns    INTEGER NOT NULL,
    pid         INTEGER NOT NULL,
    application TEXT NOT NULL,
    state       TEXT NOT NULL,
    command     TEXT NOT NULL,
    blocked     ANY NOT NULL,
    blocked_ns  ANY NOT NULL,
    record      BLOB NOT NULL
) STRICT;

CREATE TABLE spells (
    id       INTEGER PRIMARY KEY,
    since_ns INTEGER NOT NULL,
    until_ns INTEGER NOT NULL,
    record   BLOB NOT NULL
) STRICT;
