-- A trigger, so that it also holds when a collector of the first release removes a period.
CREATE TRIGGER parts_go_with_their_period AFTER DELETE ON periods
BEGIN
    DELETE FROM parts WHERE period_id = old.id;
END;

-- The view `history`, split by every dimension.
CREATE VIEW history_parts AS
SELECT datetime(p.start_ns / 1000000000, 'unixepoch') AS start,
       (p.end_ns - p.start_ns) / 1e9 AS seconds,
       c.fingerprint, coalesce(c.command, '(other)') AS command,
       g.service, g.database, g.user, coalesce(g.nested, s.group_id = -2) AS nested,
       o.dialect, o.application, o.tags, o.plan,
       s.calls, s.errors, s.total_ns / 1e6 AS total_ms, s.details
FROM periods p
JOIN parts s ON s.period_id = p.id
LEFT JOIN scopes o ON o.id = s.scope_id
LEFT JOIN groups g ON g.id = s.group_id
LEFT JOIN commands c ON c.id = g.command_id
WHERE p.hourly = (p.first_number <= (
    SELECT coalesce(max(last_number), 0) FROM periods h
    WHERE h.hourly = 1 AND NOT EXISTS (
        SELECT 1 FROM periods m WHERE m.hourly = 0 AND m.first_number = h.first_number)));
