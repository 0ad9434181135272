//! The tables, in SQL that ClickHouse 18.16 and the current one both take.

use anyhow::{Context, anyhow, bail};
use serde::Deserialize;

use super::server::{Server, literal};
use crate::sys::message::say;

struct TableSchema {
    name: &'static str,
    /// In pieces, so that tables can share some.
    columns: &'static [&'static str],
    /// The column by which the last of two rows with one key is known.
    version: Option<&'static str>,
    layout: &'static str,
    /// Rows with one key must meet on one shard, or both would count.
    shard_by: &'static str,
}

const SAMPLE_COLUMNS: &str = "start DateTime('UTC'), host String, source String, first_number UInt64, \
    last_number UInt64, other UInt8, fingerprint String, normalizer UInt16, \
    service String, database String, user String, nested UInt8, incomplete UInt8, \
    query_id UInt64, calls UInt64, errors UInt64, rows UInt64, total_ns UInt64, \
    total_ns_high UInt64, squares UInt64, squares_high UInt64, min_ns UInt64, \
    max_ns UInt64, first_seen_ns UInt64, last_seen_ns UInt64, buckets Array(Int16), \
    bucket_calls Array(UInt64), error_codes Array(String), error_calls Array(UInt64), \
    counter_names Array(String), counter_sums Array(UInt64), counters_omitted UInt64, \
    slowest_ended_ns UInt64, slowest_pid UInt32, slowest_route String, \
    slowest_controller String, slowest_traceparent String";
/// So many of the tables are the first release's. A fleet works without the others, with less detail.
const RELEASED: usize = 3;

const TABLES: [TableSchema; 6] = [
    TableSchema {
        name: "commands",
        columns: &["fingerprint String, normalizer UInt16, cut UInt8, command String"],
        version: None,
        layout: "ORDER BY (fingerprint, normalizer)",
        shard_by: "fingerprint",
    },
    TableSchema {
        name: "samples",
        columns: &[SAMPLE_COLUMNS],
        version: None,
        layout: "PARTITION BY toYYYYMM(start)\n\
            ORDER BY (start, source, first_number, last_number, other, fingerprint, normalizer, \
            service, database, user, nested, incomplete)",
        shard_by: "source",
    },
    TableSchema {
        name: "periods",
        columns: &[
            "start DateTime('UTC'), host String, source String, first_number UInt64, \
            last_number UInt64, start_ns UInt64, end_ns UInt64, first_ns UInt64, last_ns UInt64, \
            calls UInt64, lost UInt64, unrecorded UInt64, folded UInt64, expired UInt64",
        ],
        version: Some("last_number"),
        layout: "PARTITION BY toYYYYMM(start)\nORDER BY (source, first_number)",
        shard_by: "source",
    },
    TableSchema {
        name: "parts",
        columns: &[
            SAMPLE_COLUMNS,
            "dialect String, application String, tags String, plan String, \
             wait_names Array(String), wait_ns Array(UInt64)",
        ],
        version: None,
        layout: "PARTITION BY toYYYYMM(start)\n\
            ORDER BY (start, source, first_number, last_number, other, fingerprint, normalizer, \
            service, database, user, nested, incomplete, dialect, application, tags, plan)",
        shard_by: "source",
    },
    TableSchema {
        name: "plans",
        columns: &["plan String, outline String"],
        version: None,
        layout: "ORDER BY plan",
        shard_by: "plan",
    },
    TableSchema {
        name: "episodes",
        columns: &[
            "start DateTime('UTC'), host String, source String, id UInt64, \
            since_ns UInt64, until_ns UInt64, pid UInt32, application String, state String, \
            command String, blocked UInt64, blocked_ns UInt64, record String",
        ],
        version: Some("until_ns"),
        layout: "PARTITION BY toYYYYMM(start)\nORDER BY (source, id)",
        shard_by: "source",
    },
];

impl TableSchema {
    fn create(&self, place: &str, engine: &str) -> String {
        let (columns, layout) = (
            self.columns.join(", ").replace(", ", ",\n    "),
            self.layout,
        );
        format!(
            "CREATE TABLE IF NOT EXISTS {place} (\n    {columns}\n) ENGINE = {engine}\n{layout}"
        )
    }

    fn on_one_server(&self, database: &str) -> String {
        let engine = format!("ReplacingMergeTree({})", self.version.unwrap_or_default());
        self.create(&format!("`{database}`.{}", self.name), &engine)
    }

    fn on_cluster(&self, database: &str, cluster: &str) -> [String; 2] {
        let Self { name, shard_by, .. } = self;
        let (local, on) = (
            format!("{database}_local"),
            format!("ON CLUSTER `{cluster}`"),
        );
        let version = self
            .version
            .map(|version| format!(", {version}"))
            .unwrap_or_default();
        let path = format!("/clickhouse/tables/{{shard}}/{local}/{name}");
        let engine = format!("ReplicatedReplacingMergeTree('{path}', '{{replica}}'{version})");
        [
            self.create(&format!("`{local}`.{name} {on}"), &engine),
            format!(
                "CREATE TABLE IF NOT EXISTS `{database}`.{name} {on} AS `{local}`.{name}\n\
                 ENGINE = Distributed('{cluster}', '{local}', '{name}', cityHash64({shard_by}))"
            ),
        ]
    }
}

/// The statements that make everything, on one server or on a cluster.
pub fn statements(database: &str, cluster: Option<&str>) -> Vec<String> {
    let create = format!("CREATE DATABASE IF NOT EXISTS `{database}");
    let Some(cluster) = cluster else {
        let tables = TABLES.iter().map(|table| table.on_one_server(database));
        return [create + "`"].into_iter().chain(tables).collect();
    };
    let databases = ["_local", ""].map(|end| format!("{create}{end}` ON CLUSTER `{cluster}`"));
    let tables = (TABLES.iter()).flat_map(|table| table.on_cluster(database, cluster));
    databases.into_iter().chain(tables).collect()
}

/// Which tables are there.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Tables {
    Missing,
    /// Those of the first release.
    Released,
    All,
}

/// It is an error if a table is not what this version expects.
pub fn find(server: &Server) -> anyhow::Result<Tables> {
    #[derive(Deserialize)]
    struct Column {
        table: String,
        name: String,
    }
    let database = literal(&server.database);
    let sql = format!("SELECT table, name FROM system.columns WHERE database = {database}");
    let found: Vec<Column> = server.all(&sql)?;
    let mut tables = Tables::All;
    for (at, table) in TABLES.iter().enumerate() {
        let found: Vec<_> = found
            .iter()
            .filter(|column| column.table == table.name)
            .collect();
        if found.is_empty() {
            tables = tables.min(if at < RELEASED {
                Tables::Missing
            } else {
                Tables::Released
            });
        }
        let definitions = table.columns.iter().flat_map(|piece| piece.split(", "));
        let mut wanted = definitions.filter_map(|definition| definition.split(' ').next());
        let missing = wanted.find(|name| !found.iter().any(|column| column.name == *name));
        if let Some(name) = missing.filter(|_| !found.is_empty()) {
            bail!(
                "the table {} has no column {name}, so it is not this cmdstat's: \
                 choose another --clickhouse-database",
                server.table(table.name)
            );
        }
    }
    Ok(tables)
}

/// Makes what is missing. If nothing is, the user needs no right to create. A fleet of the first
/// release goes on with its tables if the others cannot be made.
pub fn ensure(server: &Server) -> anyhow::Result<Tables> {
    let create = || {
        let mut all = statements(&server.database, None).into_iter();
        all.try_for_each(|sql| server.execute(&sql))
    };
    let created = match find(server)? {
        Tables::All => Ok(()),
        Tables::Missing => {
            create()
                .context("cannot create the tables (`cmdstat ship --print-schema` prints them)")?;
            Ok(())
        }
        Tables::Released if is_spread(server)? => Err(anyhow!("they must be made on every server")),
        Tables::Released => create(),
    };
    if let Err(error) = &created {
        say!(
            "warning: tags, plans and waits are not shipped, since their tables are missing \
             ({error}): run what `cmdstat ship --print-schema` prints, with --cluster if you did before"
        );
    }
    Ok(created.map_or(Tables::Released, |()| Tables::All))
}

/// Whether the tables are replicated or distributed, so that plain ones would not suit them.
fn is_spread(server: &Server) -> anyhow::Result<bool> {
    #[derive(Deserialize)]
    struct Table {
        engine: String,
    }
    let database = literal(&server.database);
    let sql = format!(
        "SELECT engine FROM system.tables WHERE database = {database} AND name = 'samples'"
    );
    let found: Vec<Table> = server.all(&sql)?;
    Ok(found
        .iter()
        .any(|table| table.engine == "Distributed" || table.engine.starts_with("Replicated")))
}
