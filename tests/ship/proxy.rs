//! The proxy variables, which mean what they mean to curl.
#![cfg(target_os = "linux")]

use std::net::TcpListener;
use std::process::{Command, Stdio};

use super::clickhouse::client;
use crate::support::{text, wait_for};

/// A reader of the fleet with no proxy variable inherited. Linux takes a connection to 0.0.0.0
/// to the test's listener on 127.0.0.1, and cmdstat does not take that address for loopback.
fn reader(scheme: &str, server: &TcpListener) -> Command {
    let port = server.local_addr().unwrap().port();
    let mut command = client(&format!("{scheme}://0.0.0.0:{port}"), &["report"]);
    for name in ["http_proxy", "https_proxy", "all_proxy", "no_proxy"] {
        command.env_remove(name).env_remove(name.to_uppercase());
    }
    command
}

#[test]
fn a_variable_applies_to_its_own_scheme_unless_no_proxy_lists_the_host() {
    for (scheme, variables, expected) in [
        ("http", "HTTPS_PROXY=first", "server"),
        ("http", "HTTP_PROXY=first", "server"),
        ("https", "http_proxy=first", "server"),
        ("http", "http_proxy=first;ALL_PROXY=second", "first"),
        ("http", "http_proxy=;ALL_PROXY=second", "second"),
        ("https", "https_proxy=first;HTTPS_PROXY=second", "first"),
        ("https", "HTTPS_PROXY=first;no_proxy=a.example", "first"),
        (
            "http",
            "http_proxy=first;NO_PROXY=a.example, 0.0.0.0",
            "server",
        ),
        (
            "http",
            "all_proxy=first;no_proxy=0.0.0.0/8;NO_PROXY=a",
            "server",
        ),
    ] {
        let listeners = ["server", "first", "second"].map(|name| {
            let listener = TcpListener::bind("127.0.0.1:0").unwrap();
            listener.set_nonblocking(true).unwrap();
            (name, listener)
        });
        let mut command = reader(scheme, &listeners[0].1);
        for (variable, value) in variables.split(';').filter_map(|pair| pair.split_once('=')) {
            let named = listeners.iter().find(|(name, _)| *name == value);
            let url = named.map(|(_, proxy)| format!("http://{}", proxy.local_addr().unwrap()));
            command.env(variable, url.as_deref().unwrap_or(value));
        }
        let mut child = command.stderr(Stdio::null()).spawn().unwrap();
        let (reached, _) = wait_for("a connection", || {
            listeners
                .iter()
                .find(|(_, listener)| listener.accept().is_ok())
        });
        let _ = child.kill();
        child.wait().unwrap();
        assert_eq!(*reached, expected, "{scheme} with {variables}");
    }
}

#[test]
fn a_proxy_that_cannot_be_used_is_refused_without_its_password() {
    let server = TcpListener::bind("127.0.0.1:0").unwrap();
    let proxy = format!("socks5://me:hunter2@{}", server.local_addr().unwrap());
    let mut command = reader("http", &server);
    let output = command.env("ALL_PROXY", proxy).output().unwrap();
    let said = text(&output.stderr);
    assert_eq!(output.status.code(), Some(1), "{said}");
    assert!(
        said.contains("ALL_PROXY must name") && !said.contains("hunter2"),
        "{said}"
    );
}
