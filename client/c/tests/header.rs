//! The header in the repository is the one that the source gives.

use std::{env, fs, path::Path};

#[test]
fn the_header_matches_the_source() {
    let package = Path::new(env!("CARGO_MANIFEST_DIR"));
    let config = cbindgen::Config::from_file(package.join("cbindgen.toml")).unwrap();
    let builder = cbindgen::Builder::new().with_config(config);
    let bindings = builder.with_src(package.join("src/lib.rs")).generate();
    let mut generated = Vec::new();
    bindings.unwrap().write(&mut generated);

    let header = package.join("include/cmdstat.h");
    if env::var_os("UPDATE_HEADER").is_some() {
        fs::write(&header, &generated).unwrap();
    }
    assert!(
        fs::read(&header).unwrap() == generated,
        "include/cmdstat.h is stale: run `UPDATE_HEADER=1 cargo test -p cmdstat-c`"
    );
}
