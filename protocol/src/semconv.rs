//! What a span's attributes mean, by OpenTelemetry's semantic conventions, old and new.
//! The `tracing` layer and `cmdstat otlp` both read spans through this.

use std::borrow::Cow;

use crate::{Dialect, Syntax, redis};

/// In place of the path of a request that no route matched, since scanners try endless paths.
pub const UNMATCHED: &str = "(unmatched)";

/// A standard HTTP method, or else `OTHER`. A client chooses it, and must not make groups at will.
pub fn known_method(method: &str) -> &str {
    match method {
        "CONNECT" | "DELETE" | "GET" | "HEAD" | "OPTIONS" | "PATCH" | "POST" | "PUT" | "QUERY"
        | "TRACE" => method,
        _ => "OTHER",
    }
}

/// What an attribute can say. No field holds bind values, so they are never read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Field {
    Service,
    System,
    Text,
    Summary,
    Operation,
    Collection,
    Database,
    User,
    Rows,
    DatabaseStatus,
    ErrorType,
    Method,
    Route,
    Path,
    HttpStatus,
    RpcSystem,
}

const FIELDS: usize = Field::RpcSystem as usize + 1;

/// A known attribute's name.
#[derive(Clone, Copy, Debug)]
pub struct Key {
    pub field: Field,
    /// Of the names for one field, that of the highest rank counts.
    rank: u8,
}

impl Key {
    pub fn parse(name: &[u8]) -> Option<Self> {
        let (field, rank) = match name {
            b"service.name" => (Field::Service, 1),
            b"db.system.name" => (Field::System, 2),
            b"db.system" => (Field::System, 1),
            b"db.query.text" => (Field::Text, 2),
            b"db.statement" => (Field::Text, 1),
            b"db.query.summary" => (Field::Summary, 1),
            b"db.operation.name" => (Field::Operation, 2),
            b"db.operation" => (Field::Operation, 1),
            b"db.collection.name" => (Field::Collection, 2),
            b"db.sql.table" | b"db.mongodb.collection" | b"db.cassandra.table" => {
                (Field::Collection, 1)
            }
            b"db.namespace" => (Field::Database, 2),
            b"db.name" | b"db.redis.database_index" => (Field::Database, 1),
            b"db.user" => (Field::User, 1),
            b"db.response.returned_rows" => (Field::Rows, 2),
            b"db.response.affected_rows" | b"db.rows_affected" | b"pgx.rows_affected" => {
                (Field::Rows, 1)
            }
            b"db.response.status_code" => (Field::DatabaseStatus, 2),
            b"pgx.sql_state" => (Field::DatabaseStatus, 1),
            b"error.type" => (Field::ErrorType, 2),
            b"exception.type" => (Field::ErrorType, 1),
            b"http.request.method" => (Field::Method, 2),
            b"http.method" => (Field::Method, 1),
            b"http.route" => (Field::Route, 1),
            b"url.path" => (Field::Path, 3),
            b"http.target" => (Field::Path, 2),
            b"url.full" | b"http.url" => (Field::Path, 1),
            b"http.response.status_code" => (Field::HttpStatus, 2),
            b"http.status_code" => (Field::HttpStatus, 1),
            b"rpc.system.name" | b"rpc.system" => (Field::RpcSystem, 1),
            _ => return None,
        };
        Some(Self { field, rank })
    }
}

/// The known attributes of one span. Numbers are kept as their digits.
#[derive(Debug, Default)]
pub struct Attributes<'a> {
    values: [Cow<'a, str>; FIELDS],
    ranks: [u8; FIELDS],
}

/// A database span's command.
#[derive(Debug, PartialEq, Eq)]
pub struct Statement<'a> {
    pub text: Cow<'a, str>,
    /// `None` if the span does not say which SQL it is.
    pub syntax: Option<Syntax>,
}

/// How a database system's commands are read.
enum Language {
    Sql(Option<Syntax>),
    Redis,
    /// No dialect can hide its literals, so its texts must not be sent.
    Other,
}

impl Language {
    fn of(system: &str) -> Self {
        let syntax = match system.to_ascii_lowercase().as_str() {
            "" | "other_sql" => return Self::Sql(None),
            "redis" | "valkey" => return Self::Redis,
            "postgresql" | "postgres" | "cockroachdb" | "edb" | "duckdb" | "trino" | "oracle"
            | "oracle.db" | "db2" | "ibm.db2" | "h2" | "h2database" | "hsqldb" | "derby"
            | "hanadb" | "sap.hana" => Dialect::Postgres.into(),
            "redshift" | "aws.redshift" | "snowflake" => {
                Syntax::from(Dialect::Postgres).with_backslash_escapes(true)
            }
            "mysql" | "mariadb" | "tidb" => Dialect::Mysql.into(),
            "clickhouse" => Syntax::from(Dialect::Mysql).with_double_quoted_strings(false),
            // SQL Server's `[name]` and `@parameter` are SQLite's too.
            "sqlite" | "sqlite3" | "mssql" | "microsoft.sql_server" => Dialect::Sqlite.into(),
            _ => return Self::Other,
        };
        Self::Sql(Some(syntax))
    }
}

impl<'a> Attributes<'a> {
    pub fn set(&mut self, key: Key, value: Cow<'a, str>) {
        let index = key.field as usize;
        if key.rank >= self.ranks[index] && !value.is_empty() {
            (self.values[index], self.ranks[index]) = (value, key.rank);
        }
    }

    /// Empty if the span lacks it.
    pub fn get(&self, field: Field) -> &str {
        &self.values[field as usize]
    }

    fn given(&self, field: Field) -> Option<&str> {
        Some(self.get(field).trim()).filter(|value| !value.is_empty())
    }

    /// `None` for a span that names no command, such as that of a connection being opened.
    pub fn statement(&self) -> Option<Statement<'_>> {
        let (text, operation) = (self.given(Field::Text), self.given(Field::Operation));
        let (text, syntax) = match (Language::of(self.get(Field::System)), text) {
            (Language::Sql(syntax), Some(text)) => (text.into(), syntax),
            (Language::Redis, _) => {
                let is_batch =
                    |name: &&str| name.starts_with("PIPELINE") || name.starts_with("MULTI");
                let command = operation.filter(is_batch).or(text).or(operation)?;
                (redis_name(command), Some(Dialect::Redis.into()))
            }
            _ => {
                let text = match (self.given(Field::Summary), self.given(Field::Collection)) {
                    (Some(summary), _) => summary.into(),
                    (None, Some(collection)) => format!("{} {collection}", operation?).into(),
                    (None, None) => operation?.into(),
                };
                (text, Some(Dialect::Raw.into()))
            }
        };
        Some(Statement { text, syntax })
    }

    /// The syntax of the span's system, if that is a known SQL.
    pub fn sql_syntax(&self) -> Option<Syntax> {
        match Language::of(self.get(Field::System)) {
            Language::Sql(syntax) => syntax,
            Language::Redis | Language::Other => None,
        }
    }

    pub fn rows(&self) -> u64 {
        self.get(Field::Rows).parse().unwrap_or(0)
    }

    /// Whether the attributes say that the span failed, whatever its status.
    pub fn names_error(&self) -> bool {
        self.ranks[Field::ErrorType as usize] > 1
    }

    /// The code of a failure: the database's own, or else `found`, or else the error's type.
    /// A code is stored as it is, so what looks like a message is passed over.
    pub fn error_code<'b>(&'b self, found: Option<&'b str>) -> &'b str {
        let codes = [
            self.given(Field::DatabaseStatus),
            found,
            self.given(Field::ErrorType),
        ];
        let is_code = |code: &&str| !code.contains([' ', '\n', '\'', '"']) && *code != "_OTHER";
        codes.into_iter().flatten().find(is_code).unwrap_or("error")
    }
}

/// A Redis command without its keys and values.
fn redis_name(command: &str) -> Cow<'_, str> {
    let mut words = command.split_whitespace();
    let name = words.next().unwrap_or_default();
    match words.next() {
        Some(second) if redis::has_subcommands(name.to_ascii_uppercase().as_bytes()) => {
            format!("{name} {second}").into()
        }
        _ => name.into(),
    }
}

#[cfg(test)]
mod tests {
    use super::{Attributes, Dialect, Key};

    fn attributes<'a>(pairs: &[(&str, &'a str)]) -> Attributes<'a> {
        let mut attributes = Attributes::default();
        for &(name, value) in pairs {
            attributes.set(Key::parse(name.as_bytes()).unwrap(), value.into());
        }
        attributes
    }

    #[track_caller]
    fn assert_statement(pairs: &[(&str, &str)], text: &str, dialect: Option<Dialect>) {
        let attributes = attributes(pairs);
        let statement = attributes.statement().unwrap();
        let found = statement.syntax.and_then(|syntax| syntax.dialect());
        assert_eq!((&*statement.text, found), (text, dialect));
    }

    #[test]
    fn a_new_name_counts_over_an_old_one_in_either_order() {
        let mut pairs = [("db.query.text", "new"), ("db.statement", "old")];
        assert_statement(&pairs, "new", None);
        pairs.reverse();
        assert_statement(&pairs, "new", None);
    }

    #[test]
    fn a_text_whose_literals_cannot_be_hidden_is_left_out() {
        let mongo = [
            ("db.system", "mongodb"),
            ("db.statement", r#"{"pin": "secret"}"#),
            ("db.operation", "find"),
            ("db.mongodb.collection", "carts"),
        ];
        assert_statement(&mongo, "find carts", Some(Dialect::Raw));
        assert_eq!(attributes(&mongo[..2]).statement(), None);
        for (text, name) in [
            ("AUTH secret", "AUTH"),
            ("config set a secret", "config set"),
        ] {
            let redis = [("db.system", "redis"), ("db.statement", text)];
            assert_statement(&redis, name, Some(Dialect::Redis));
        }
    }

    #[test]
    fn a_message_is_no_error_code() {
        let message = attributes(&[("error.type", "no user 'alice'")]);
        assert_eq!(message.error_code(None), "error");
        let both = attributes(&[
            ("error.type", "Failure"),
            ("db.response.status_code", "1062"),
        ]);
        assert_eq!(both.error_code(None), "1062");
    }
}
