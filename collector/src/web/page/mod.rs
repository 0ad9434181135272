//! The web page: its files, and the same page as one file with its figures inside.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use anyhow::anyhow;
use serde_json::{Value, json};

use super::{api, reply};
use crate::model::{Dimension, Figure, OnPage, Unit};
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
        "icon.svg" "theme.css" "layout.css" "figures.css"
        "dom.js" "format.js" "route.js" "source.js" "widgets.js" "table.js" "columns.js"
        "axes.js" "plot.js" "charts.js" "range.js" "theme.js" "frame.js"
        "overview.js" "command.js" "activity.js" "ledger.js" "main.js"
    ];
    [catalogue()].into_iter().chain(files).collect()
});

/// The model's figures and labels as a script, whose types are in `assets/catalogue.d.ts`.
fn catalogue() -> Asset {
    let figures = Figure::ALL.iter().filter_map(|&figure| {
        let (place, minor) = match figure.on_page() {
            OnPage::No => return None,
            OnPage::Always(place) => (place, false),
            OnPage::IfWide(place) => (place, true),
        };
        let (name, field) = (figure.name(), figure.field());
        let is_count = matches!(figure.unit(), Unit::Count(_));
        let column = json!({ "name": name, "field": field, "isCount": is_count, "minor": minor });
        Some((place, column))
    });
    let figures = Value::from_iter(BTreeMap::from_iter(figures).into_values());
    let labels = json!(Dimension::LABELS.each_ref().map(Dimension::name));
    let text = format!("export const FIGURES = {figures};\nexport const LABELS = {labels};\n");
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
        let link = |relation, it: &Asset| format!("<link rel={relation} href=assets/{}>", it.name);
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
    // The modules become one. Their imports take a line each, and their top-level names differ.
    let lines = ending_in(".js").flat_map(|asset| asset.text.split_inclusive('\n'));
    let script: String = lines.filter(|line| !line.starts_with("import ")).collect();
    // JSON has this character only in strings, and without it no text can end the element.
    let saved = api::saved(dataset, query)?.replace('<', r"\u003c");
    Ok(with_head(&format!(
        "<meta http-equiv=Content-Security-Policy content=\"{policy}\">\n\
         <style nonce={nonce}>\n{style}</style>\n\
         <script type=application/json id=saved>{saved}</script>\n\
         <script type=module nonce={nonce}>\n{script}</script>"
    )))
}
