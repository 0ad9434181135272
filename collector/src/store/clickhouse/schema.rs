//! The tables, in SQL that ClickHouse 18.16 and the current one both take.

use anyhow::{Context, bail};
use serde::Deserialize;

use super::server::{Server, literal};

struct TableSchema {
    name: &'static str,
    columns: &'static str,
    /// The column by which the last of two rows with one key is known.
    version: Option<&'static str>,
    layout: &'static str,
    /// Rows with one key must meet on one shard, or both would count.
    shard_by: &'static str,
}

const TABLES: [TableSchema; 3] = [
    TableSchema {
        name: "commands",
        columns: "fingerprint String, normalizer UInt16, cut UInt8, command String",
        version: None,
        layout: "ORDER BY (fingerprint, normalizer)",
        shard_by: "fingerprint",
    },
    TableSchema {
        name: "samples",
        columns: "start DateTime('UTC'), host String, source String, first_number UInt64, \
            last_number UInt64, other UInt8, fingerprint String, normalizer UInt16, \
            service String, database String, user String, nested UInt8, incomplete UInt8, \
            query_id UInt64, calls UInt64, errors UInt64, rows UInt64, total_ns UInt64, \
            total_ns_high UInt64, squares UInt64, squares_high UInt64, min_ns UInt64, \
            max_ns UInt64, first_seen_ns UInt64, last_seen_ns UInt64, buckets Array(Int16), \
            bucket_calls Array(UInt64), error_codes Array(String), error_calls Array(UInt64), \
            counter_names Array(String), counter_sums Array(UInt64), counters_omitted UInt64, \
            slowest_ended_ns UInt64, slowest_pid UInt32, slowest_route String, \
            slowest_controller String, slowest_traceparent String",
        version: None,
        layout: "PARTITION BY toYYYYMM(start)\n\
            ORDER BY (start, source, first_number, last_number, other, fingerprint, normalizer, \
            service, database, user, nested, incomplete)",
        shard_by: "source",
    },
    TableSchema {
        name: "periods",
        columns: "start DateTime('UTC'), host String, source String, first_number UInt64, \
            last_number UInt64, start_ns UInt64, end_ns UInt64, first_ns UInt64, last_ns UInt64, \
            calls UInt64, lost UInt64, unrecorded UInt64, folded UInt64, expired UInt64",
        version: Some("last_number"),
        layout: "PARTITION BY toYYYYMM(start)\nORDER BY (source, first_number)",
        shard_by: "source",
    },
];

impl TableSchema {
    fn create(&self, place: &str, engine: &str) -> String {
        let (columns, layout) = (self.columns.replace(", ", ",\n    "), self.layout);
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

/// Whether all the tables are there. It is an error if one is not what this version expects.
pub fn exists(server: &Server) -> anyhow::Result<bool> {
    #[derive(Deserialize)]
    struct Column {
        table: String,
        name: String,
    }
    let database = literal(&server.database);
    let sql = format!("SELECT table, name FROM system.columns WHERE database = {database}");
    let found: Vec<Column> = server.all(&sql)?;
    let mut complete = true;
    for table in &TABLES {
        let found: Vec<_> = found
            .iter()
            .filter(|column| column.table == table.name)
            .collect();
        complete &= !found.is_empty();
        let mut wanted =
            (table.columns.split(", ")).filter_map(|definition| definition.split(' ').next());
        let missing = wanted.find(|name| !found.iter().any(|column| column.name == *name));
        if let Some(name) = missing.filter(|_| !found.is_empty()) {
            bail!(
                "the table {} has no column {name}, so it is not this cmdstat's: \
                 choose another --clickhouse-database",
                server.table(table.name)
            );
        }
    }
    Ok(complete)
}

/// Makes what is missing. If nothing is, the user needs no right to create.
pub fn ensure(server: &Server) -> anyhow::Result<()> {
    if !exists(server)? {
        for sql in statements(&server.database, None) {
            let mend = "cannot create the tables (`cmdstat ship --print-schema` prints them)";
            server.execute(&sql).context(mend)?;
        }
    }
    Ok(())
}
