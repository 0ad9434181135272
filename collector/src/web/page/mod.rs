//! The web page: its files, and the same page as one file with its figures inside.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use anyhow::anyhow;
use serde_json::{Value, json};

use super::{api, reply};
use crate::model::{Dimension, Figure, Unit};
use crate::query::{Dataset, Query};

pub struct Asset {
    name: &'static str,
    pub text: &'static str,
}

macro_rules! assets {
    ($($name:literal)*) => {
        [$(Asset { name: $name, text: include_str!(concat!("assets/", $name)) }),*]
    };
}

/// Each script stands after those that it imports.
static ASSETS: LazyLock<Vec<Asset>> = LazyLock::new(|| {
    let files = assets![
        "icon.svg" "theme.css" "layout.css" "controls.css" "tables.css" "figures.css"
        "dom.js" "format.js" "route.js" "saved.js" "source.js" "links.js" "palette.js"
        "widgets.js" "table.js" "columns.js" "axes.js" "plot.js" "charts.js" "panel.js" "load.js"
        "range.js" "theme.js" "filters.js" "freshness.js" "welcome.js" "frame.js"
        "blocking.js" "plans.js" "trends.js" "callers.js" "waits.js" "errors.js" "diff.js"
        "overview.js" "command.js" "activity.js" "ledger.js" "main.js"
    ];
    [catalogue()].into_iter().chain(files).collect()
});

/// The model's figures and labels as a script, whose types are in `assets/catalogue.d.ts`.
fn catalogue() -> Asset {
    let figures = Figure::ALL.iter().filter_map(|&figure| {
        let place = figure.place_on_page()?;
        let (name, field) = (figure.name(), figure.field());
        let is_count = matches!(figure.unit(), Unit::Count(_));
        let column = json!({ "name": name, "field": field, "isCount": is_count });
        Some((place, column))
    });
    let figures = Value::from_iter(BTreeMap::from_iter(figures).into_values());
    let constants = [
        ("FIGURES", figures),
        (
            "FIGURE_NAMES",
            Figure::ALL.iter().map(|figure| figure.name()).collect(),
        ),
        (
            "LABELS",
            Dimension::LABELS.iter().map(Dimension::name).collect(),
        ),
        (
            "FILTERS",
            Dimension::FILTERS.iter().map(Dimension::name).collect(),
        ),
    ];
    let text = constants
        .map(|(name, value)| format!("export const {name} = {value};\n"))
        .concat();
    Asset {
        name: "catalogue.js",
        text: text.leak(),
    }
}

impl Asset {
    pub fn content_type(&self) -> &'static str {
        match self.name.rsplit('.').next() {
            Some("js") => "text/javascript; charset=utf-8",
            Some("css") => "text/css; charset=utf-8",
            Some("svg") => "image/svg+xml",
            _ => reply::HTML,
        }
    }
}

fn ending_in(ending: &str) -> impl Iterator<Item = &'static Asset> {
    ASSETS
        .iter()
        .filter(move |asset| asset.name.ends_with(ending))
}

fn with_head(head: &str) -> String {
    include_str!("assets/index.html").replace("<!-- assets -->", head)
}

pub fn asset(path: &str) -> Option<&'static Asset> {
    static INDEX: LazyLock<Asset> = LazyLock::new(|| {
        let link =
            |relation, asset: &Asset| format!("<link rel={relation} href=assets/{}>", asset.name);
        let links = (ending_in(".svg").map(|asset| link("icon", asset)))
            .chain(ending_in(".css").map(|asset| link("stylesheet", asset)))
            .chain(ending_in(".js").map(|asset| link("modulepreload", asset)))
            .chain(["<script type=module src=assets/main.js></script>".into()]);
        Asset {
            name: "index.html",
            text: with_head(&Vec::from_iter(links).join("\n")).leak(),
        }
    });
    match path.strip_prefix("/assets/") {
        Some(name) => ASSETS.iter().find(|asset| asset.name == name),
        None => (path == "/").then(|| &*INDEX),
    }
}

/// A module's imports stand at its top, and the last one ends them.
fn without_imports(module: &str) -> &str {
    let last_import = module.rfind("\nimport ").map(|start| &module[start..]);
    let rest = last_import.and_then(|import| import.split_once(";\n"));
    rest.map_or(module, |(_, rest)| rest)
}

/// The page as one file that fetches nothing.
pub fn file(dataset: &Dataset, query: Query) -> anyhow::Result<String> {
    let mut random = [0; 16];
    getrandom::fill(&mut random).map_err(|error| anyhow!("cannot get random bytes: {error}"))?;
    let nonce = format!("{:032x}", u128::from_le_bytes(random));
    let policy = format!(
        "default-src 'none'; script-src 'nonce-{nonce}'; style-src 'nonce-{nonce}'; \
         base-uri 'none'; form-action 'none'; require-trusted-types-for 'script'; \
         trusted-types 'none'"
    );
    let style: String = ending_in(".css").map(|asset| asset.text).collect();
    // The modules become one. Their top-level names differ.
    let script: String = ending_in(".js")
        .map(|asset| without_imports(asset.text))
        .collect();
    // JSON has this character only in strings, and without it no text can end the element.
    let saved = api::saved(dataset, query)?.replace('<', r"\u003c");
    Ok(with_head(&format!(
        "<meta http-equiv=Content-Security-Policy content=\"{policy}\">\n\
         <style nonce={nonce}>\n{style}</style>\n\
         <script type=application/json id=saved>{saved}</script>\n\
         <script type=module nonce={nonce}>\n{script}</script>"
    )))
}
