//! A Node.js application with OpenTelemetry's own SDK, and its `pg` and `http` instrumentation.

use std::fs;
use std::process::Command;
use std::sync::Once;

use super::Relay;
use crate::support::Collector;
use crate::support::application::{self, Application};
use crate::support::hosts::succeed;
use crate::support::libraries::workspace;

/// The shop, with the variables that docs/reference/otlp.md gives to every application.
fn shop(relay: &Relay) -> Command {
    static INSTALLED: Once = Once::new();
    let folder = workspace().join("tests/otlp/shop");
    INSTALLED.call_once(|| drop(succeed(&mut Command::new(folder.join("install")), "")));

    let mut node = Command::new("node");
    node.current_dir(folder)
        .args(["--require", "./tracing.js", "shop.js"]);
    let page = fs::read_to_string(workspace().join("docs/reference/otlp.md")).unwrap();
    for setting in page
        .lines()
        .filter_map(|line| line.strip_prefix("export OTEL_"))
    {
        let (name, value) = setting.split_once('=').unwrap();
        node.env(
            format!("OTEL_{name}"),
            value.replace("127.0.0.1:4318", &relay.address),
        );
    }
    node
}

fn visit(settings: &[(&str, &str)]) {
    let (mut collector, cluster) = (Collector::start(&[]), application::database());
    let token = collector.temp.path().join("token");
    fs::write(&token, "0123456789abcdef").unwrap();
    let args = ["--wait", "1m", "--token-file", token.to_str().unwrap()];
    let mut relay = Relay::start(&collector.address, &args);
    let mut node = shop(&relay);
    node.env(
        "OTEL_EXPORTER_OTLP_HEADERS",
        "Authorization=Bearer%200123456789abcdef",
    );
    let shop = Application::start(node.envs(settings.iter().copied()), &cluster);
    shop.visit();
    shop.stop();

    application::assert_visit_is_counted(&mut collector, &cluster, ":id");
    assert!(
        collector
            .snapshot()
            .groups
            .iter()
            .all(|group| &*group.service == "shop")
    );
    let said = relay.stop();
    assert!(said.ends_with("other spans skipped\n"), "{said}");
}

#[test]
#[ignore = "needs PostgreSQL and Node.js"]
fn protobuf_in_small_batches_counts_what_pg_stat_statements_does_under_its_routes() {
    // Most statements then come in an earlier request than their server span.
    visit(&[("OTEL_BSP_MAX_EXPORT_BATCH_SIZE", "16")]);
}

#[test]
#[ignore = "needs PostgreSQL and Node.js"]
fn so_does_compressed_json() {
    visit(&[
        ("OTEL_EXPORTER_OTLP_PROTOCOL", "http/json"),
        ("OTEL_EXPORTER_OTLP_COMPRESSION", "gzip"),
    ]);
}
