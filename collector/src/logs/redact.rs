//! What is kept of a statement that its server could not parse. A secret in it may lack its
//! quotes, and then no lexer can find it.

const VERBS: &str = "ALTER ANALYZE BEGIN CALL COMMIT COPY CREATE DECLARE DELETE DO DROP EXECUTE EXPLAIN \
    GRANT INSERT MERGE PREPARE REPLACE REVOKE ROLLBACK SELECT SET SHOW TRUNCATE UPDATE VACUUM VALUES WITH";

/// The verb that it begins with, or else `?`.
pub fn verb(statement: &[u8]) -> &'static [u8] {
    let mut words =
        (statement.trim_ascii_start()).split(|byte| !byte.is_ascii_alphanumeric() && *byte != b'_');
    let first = words.next().unwrap_or_default();
    let verb = VERBS
        .split(' ')
        .find(|verb| verb.as_bytes().eq_ignore_ascii_case(first));
    verb.unwrap_or("?").as_bytes()
}
