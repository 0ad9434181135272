CREATE TABLE meta (
    key   TEXT PRIMARY KEY,
    value ANY NOT NULL
) STRICT, WITHOUT ROWID;

CREATE TABLE commands (
    id          INTEGER PRIMARY KEY,
    fingerprint TEXT NOT NULL,
    normalizer  INTEGER NOT NULL,
    cut         INTEGER NOT NULL,
    command     TEXT NOT NULL,
    UNIQUE (fingerprint, normalizer)
) STRICT;

CREATE TABLE groups (
    id         INTEGER PRIMARY KEY,
    command_id INTEGER NOT NULL,
    service    TEXT NOT NULL,
    database   TEXT NOT NULL,
    user       TEXT NOT NULL,
    nested     INTEGER NOT NULL,
    incomplete INTEGER NOT NULL,
    query_id   INTEGER,
    samples    INTEGER NOT NULL,
    UNIQUE (command_id, service, database, user, nested, incomplete)
) STRICT;

CREATE INDEX nested_groups ON groups (id) WHERE nested;

CREATE TABLE periods (
    id           INTEGER PRIMARY KEY,
    hourly       INTEGER NOT NULL,
    first_number INTEGER NOT NULL,
    last_number  INTEGER NOT NULL,
    start_ns     INTEGER NOT NULL,
    end_ns       INTEGER NOT NULL,
    first_ns     INTEGER NOT NULL,
    last_ns      INTEGER NOT NULL,
    lost         ANY NOT NULL,
    unrecorded   ANY NOT NULL,
    folded       ANY NOT NULL,
    calls        ANY NOT NULL,
    errors       ANY NOT NULL,
    total_ns     ANY NOT NULL,
    samples      INTEGER NOT NULL,
    token        INTEGER UNIQUE,
    UNIQUE (hourly, first_number)
) STRICT;

CREATE INDEX periods_by_time ON periods (last_ns);

CREATE TABLE samples (
    period_id        INTEGER NOT NULL,
    group_id         INTEGER NOT NULL,
    calls            ANY NOT NULL,
    errors           ANY NOT NULL,
    total_ns         ANY NOT NULL,
    rows             ANY NOT NULL,
    squares          ANY NOT NULL,
    min_ns           ANY NOT NULL,
    max_ns           ANY NOT NULL,
    first_seen_ns    ANY NOT NULL,
    last_seen_ns     ANY NOT NULL,
    slowest_ended_ns ANY NOT NULL,
    slowest_pid      INTEGER NOT NULL,
    first_bucket     INTEGER NOT NULL,
    buckets          TEXT NOT NULL,
    details          TEXT,
    PRIMARY KEY (period_id, group_id)
) STRICT, WITHOUT ROWID;

CREATE TABLE outages (
    from_ns  INTEGER PRIMARY KEY,
    until_ns INTEGER NOT NULL,
    crashed  INTEGER NOT NULL
) STRICT;

-- Every event once: by the minute where minutes are kept, and by the hour before that.
CREATE VIEW history AS
SELECT datetime(p.start_ns / 1000000000, 'unixepoch') AS start,
       (p.end_ns - p.start_ns) / 1e9 AS seconds,
       c.fingerprint, coalesce(c.command, '(other)') AS command,
       g.service, g.database, g.user, coalesce(g.nested, s.group_id = -2) AS nested,
       s.calls, s.errors, s.rows,
       s.total_ns / 1e6 AS total_ms, s.min_ns / 1e6 AS min_ms, s.max_ns / 1e6 AS max_ms,
       s.first_bucket, s.buckets, s.details
FROM periods p
JOIN samples s ON s.period_id = p.id
LEFT JOIN groups g ON g.id = s.group_id
LEFT JOIN commands c ON c.id = g.command_id
WHERE p.hourly = (p.first_number <= (
    SELECT coalesce(max(last_number), 0) FROM periods h
    WHERE h.hourly = 1 AND NOT EXISTS (
        SELECT 1 FROM periods m WHERE m.hourly = 0 AND m.first_number = h.first_number)));
