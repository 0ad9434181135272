//! Linker flags of the extension.

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    if std::env::var("CARGO_CFG_TARGET_VENDOR").is_ok_and(|vendor| vendor != "apple") {
        // SQLite unloads an extension with its connection, but the client outlives them all.
        println!("cargo::rustc-cdylib-link-arg=-Wl,-z,nodelete");
    }
}
