//! Chooses a proxy from the environment by curl's rules. ureq's own rules take any proxy variable
//! for any scheme, and read `no_proxy` differently.

use std::net::IpAddr;

use anyhow::Context;
use ureq::http::Uri;
use ureq::{Proxy, ProxyProtocol};

use super::access::is_loopback;

/// The port of an HTTP proxy whose URL names none.
const DEFAULT_PORT: u16 = 1080;

/// The proxy for `url`, given a way to read environment variables.
pub fn for_url(
    url: &Uri,
    variable: impl Fn(&str) -> Option<String>,
) -> anyhow::Result<Option<Proxy>> {
    let first_set = |names: &[&'static str]| {
        let set = |name| Some((name, variable(name).filter(|value| !value.is_empty())?));
        names.iter().copied().find_map(set)
    };
    let host = url.host().unwrap_or_default().trim_matches(['[', ']']);
    let exempt = first_set(&["no_proxy", "NO_PROXY"]);
    if is_loopback(url) || exempt.is_some_and(|(_, list)| is_listed(host, &list)) {
        return Ok(None);
    }
    let chosen = first_set(match url.scheme_str() {
        Some("https") => &["https_proxy", "HTTPS_PROXY", "all_proxy", "ALL_PROXY"],
        // Not HTTP_PROXY, which under CGI holds a header of the request.
        _ => &["http_proxy", "all_proxy", "ALL_PROXY"],
    });
    let parse = |(name, value): (&str, String)| {
        // Without the value, which may hold a password.
        parse(&value).with_context(|| {
            format!(
                "{name} must name an HTTP or HTTPS proxy, as in http://proxy.example:3128; \
                 to use none, add ClickHouse's host to no_proxy"
            )
        })
    };
    chosen.map(parse).transpose()
}

fn parse(text: &str) -> Option<Proxy> {
    let proxy = Proxy::new(text).ok()?;
    match (proxy.protocol(), proxy.uri().port()) {
        (ProxyProtocol::Http, None) => {
            Proxy::new(&format!("{}:{DEFAULT_PORT}", proxy.uri().authority()?)).ok()
        }
        (ProxyProtocol::Http | ProxyProtocol::Https, _) => Some(proxy),
        _ => None,
    }
}

/// Whether a value of `no_proxy` covers the host.
fn is_listed(host: &str, list: &str) -> bool {
    let covers = |entry: &str| match host.parse() {
        Ok(address) => is_in_network(address, entry).unwrap_or(false),
        Err(_) => {
            let dotted = |name: &str| format!(".{}", name.trim_matches('.').to_ascii_lowercase());
            dotted(host).ends_with(&dotted(entry))
        }
    };
    list == "*" || list.split([',', ' ', '\t']).any(covers)
}

/// `None` unless `network` is an address of the same family, with or without `/BITS`.
fn is_in_network(address: IpAddr, network: &str) -> Option<bool> {
    let (base, prefix) = match network.split_once('/') {
        Some((base, prefix)) => (base, Some(prefix.parse().ok()?)),
        None => (network, None),
    };
    let (difference, width) = match (address, base.parse().ok()?) {
        (IpAddr::V4(one), IpAddr::V4(other)) => (u128::from(one.to_bits() ^ other.to_bits()), 32),
        (IpAddr::V6(one), IpAddr::V6(other)) => (one.to_bits() ^ other.to_bits(), 128),
        _ => return None,
    };
    let host_bits = u32::checked_sub(width, prefix.unwrap_or(width))?;
    Some(difference.checked_shr(host_bits).unwrap_or(0) == 0)
}

#[cfg(test)]
mod tests {
    use super::{is_listed, parse};

    #[test]
    fn no_proxy_covers_domains_addresses_and_networks() {
        for (host, list, listed) in [
            ("db.example", "*", true),
            ("db.example", "a,*", false),
            ("db.example", "a, DB.example. ,b", true),
            ("db.example", "example", true),
            ("db.example.", ".example", true),
            ("db.example", ".db.example", true),
            ("db.example", "b.example,db,,", false),
            ("192.0.2.7", "a, 192.0.2.7", true),
            ("192.0.2.7", "192.0.2.0/29", true),
            ("192.0.2.8", "192.0.2.0/29,2.8,192.0.2.8/33,::/0", false),
            ("2001:db8::1", "2001:db8::/32", true),
            ("2001:db8::1", "2001:db8::2", false),
        ] {
            assert_eq!(is_listed(host, list), listed, "{host} in {list}");
        }
    }

    #[test]
    fn a_proxy_has_curls_default_scheme_and_port() {
        for (text, port) in [
            ("p", 1080),
            ("http://u:pw@p/", 1080),
            ("https://p", 443),
            ("p:80", 80),
        ] {
            let proxy = parse(text).unwrap();
            assert_eq!((proxy.host(), proxy.port()), ("p", port));
            assert_eq!(proxy.password(), text.contains('@').then_some("pw"));
        }
    }
}
