//! Linker flags of the shared library.

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    if std::env::var("CARGO_CFG_TARGET_VENDOR").is_ok_and(|vendor| vendor != "apple") {
        // The client's thread runs this library's code, so `dlclose` must leave it mapped.
        println!("cargo::rustc-cdylib-link-arg=-Wl,-z,nodelete");
        // The ABI only grows, so the name needs no version.
        println!("cargo::rustc-cdylib-link-arg=-Wl,-soname,libcmdstat.so");
    }
}
