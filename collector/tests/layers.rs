//! The folders of `src` import one way, as `lib.rs` draws it.

use std::fs;
use std::path::{Path, PathBuf};

/// A folder may import those in earlier rows, and no other of its own row.
const LAYERS: [&[&str]; 6] = [
    &["sys"],
    &["model", "normalize"],
    &["store", "logs"],
    &["daemon", "query"],
    &["web", "print"],
    &["commands"],
];

fn layer(folder: &str) -> Option<usize> {
    LAYERS.iter().position(|row| row.contains(&folder))
}

fn rust_files(path: &Path) -> Vec<PathBuf> {
    match fs::read_dir(path) {
        Ok(entries) => (entries.flat_map(|entry| rust_files(&entry.unwrap().path()))).collect(),
        Err(_) if path.extension().is_some_and(|end| end == "rs") => vec![path.into()],
        Err(_) => Vec::new(),
    }
}

/// The names that a file takes from the top of the crate. `depth` is how many modules deep it is.
fn imports(source: &str, depth: usize) -> Vec<String> {
    let code = (source.lines()).filter(|line| !line.trim_start().starts_with("//"));
    // Climbing to the top is the same as starting there.
    let code = (code.collect::<String>()).replace(&"super::".repeat(depth), "crate::");
    let name = |rest: &str| {
        let end = rest.find(|letter: char| !letter.is_alphanumeric() && letter != '_');
        rest[..end.unwrap_or(rest.len())].to_owned()
    };
    code.split("crate::").skip(1).map(name).collect()
}

/// Why `folder` may not take `import` from the top of the crate, if it may not.
fn objection(folder: &str, import: &str) -> Option<&'static str> {
    match layer(import) {
        _ if import == folder => None,
        None => Some("which is no folder; write one `use crate::folder::…` for each"),
        other => (other >= layer(folder)).then_some("which is not below it"),
    }
}

#[test]
fn a_folder_imports_only_from_the_layers_below_it() {
    let top = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let (mut faults, mut checked) = (Vec::new(), 0);
    for file in rust_files(&top) {
        let path = file.strip_prefix(&top).unwrap().with_extension("");
        let modules = Vec::from_iter(path.iter().filter(|&part| part != "mod"));
        let folder = modules[0].to_str().unwrap();
        if ["lib", "main"].contains(&folder) {
            continue;
        }
        assert!(layer(folder).is_some(), "give {folder} a layer");
        let source = fs::read_to_string(&file).unwrap();
        // Unit tests may drive any layer.
        let code = source.split("#[cfg(test)]\nmod tests {").next().unwrap();
        if modules.iter().any(|&part| part == "tests") {
            continue;
        }
        for import in imports(code, modules.len()) {
            checked += 1;
            if let Some(objection) = objection(folder, &import) {
                faults.push(format!(
                    "{} imports `{import}`, {objection}",
                    path.display()
                ));
            }
        }
        if folder != "commands" && code.contains("clap::") {
            faults.push(format!("{} knows the command line", path.display()));
        }
    }
    assert!(faults.is_empty(), "{faults:#?}");
    assert!(checked > 100, "only {checked} imports were found");
}

#[test]
fn the_check_sees_every_way_to_import() {
    let source = "use crate::web::Site;\n// crate::print\nuse super::super::query::Query;\n\
        use crate::{daemon, model};\nfn f() { crate::sys::now(); super::dir(); }";
    let found = imports(source, 2);
    assert_eq!(found, ["web", "query", "", "sys"]);
    let refused = found.iter().filter_map(|name| objection("store", name));
    assert_eq!(refused.count(), 3);
    assert!(objection("daemon", "query").is_some());
}
