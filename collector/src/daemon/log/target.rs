//! The value of `--log`.

use std::fmt;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::str::FromStr;

const LOCAL_SOCKET: &str = match cfg!(target_os = "macos") {
    true => "/var/run/syslog",
    false => "/dev/log",
};
const SYSLOG_PORT: u16 = 514;

/// A destination, as it was written and as it was understood.
#[derive(Clone, Debug, PartialEq)]
pub struct Target {
    name: String,
    pub place: Place,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Place {
    File(PathBuf),
    Stderr,
    Syslog(Daemon),
}

/// Where a syslog daemon listens.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Daemon {
    Unix(PathBuf),
    Udp(String, u16),
    Tcp(String, u16),
}

impl Target {
    /// Two paths to one file are recognised only once it exists.
    pub fn is_same_as(&self, other: &Self) -> bool {
        let file = |target: &Self| match &target.place {
            Place::File(path) => path
                .metadata()
                .ok()
                .map(|metadata| (metadata.dev(), metadata.ino())),
            _ => None,
        };
        self.place == other.place || file(self).is_some_and(|own| Some(own) == file(other))
    }

    pub fn takes_datagrams(&self) -> bool {
        matches!(self.place, Place::Syslog(Daemon::Unix(_) | Daemon::Udp(..)))
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.name)
    }
}

impl FromStr for Target {
    type Err = &'static str;

    fn from_str(name: &str) -> Result<Self, Self::Err> {
        let place = match name.split_once(':') {
            None if name == "stderr" => Place::Stderr,
            None if name == "syslog" => Place::Syslog(Daemon::Unix(LOCAL_SOCKET.into())),
            Some(("file" | "syslog+unix", "")) => return Err("a path must follow the colon"),
            Some(("file", path)) => Place::File(path.into()),
            Some(("syslog+unix", path)) => Place::Syslog(Daemon::Unix(path.into())),
            Some(("syslog+udp", rest)) => remote(rest, Daemon::Udp)?,
            Some(("syslog+tcp", rest)) => remote(rest, Daemon::Tcp)?,
            _ => {
                return Err("use file:PATH, stderr, syslog, syslog+unix:PATH, \
                            syslog+udp://HOST:PORT or syslog+tcp://HOST:PORT");
            }
        };
        let name = name.into();
        Ok(Self { name, place })
    }
}

fn remote(text: &str, daemon: fn(String, u16) -> Daemon) -> Result<Place, &'static str> {
    let parse = || {
        let text = text.strip_prefix("//")?;
        let (host, rest) = match text.strip_prefix('[') {
            Some(bracketed) => bracketed.split_once(']')?,
            None => text.split_at(text.find(':').unwrap_or(text.len())),
        };
        let port = match rest {
            "" => SYSLOG_PORT,
            _ => rest.strip_prefix(':')?.parse().ok()?,
        };
        // A name that is only unknown is looked up again for ever, so refuse what is no name.
        let in_host = |byte: u8| byte.is_ascii_alphanumeric() || b"-._:%".contains(&byte);
        (!host.is_empty() && host.bytes().all(in_host) && port != 0)
            .then(|| Place::Syslog(daemon(host.into(), port)))
    };
    parse().ok_or("write the server as //HOST:PORT, as in //logs.example:514 or //[::1]:514")
}

#[cfg(test)]
mod tests {
    use super::{Daemon, LOCAL_SOCKET, Place, Target};

    #[test]
    fn every_form_of_destination_is_understood() {
        let place = |name: &str| name.parse::<Target>().map(|target| target.place).ok();
        assert_eq!(place("file:a:b"), Some(Place::File("a:b".into())));
        assert_eq!(place("stderr"), Some(Place::Stderr));
        for (name, daemon) in [
            ("syslog", Daemon::Unix(LOCAL_SOCKET.into())),
            ("syslog+unix:/s", Daemon::Unix("/s".into())),
            ("syslog+udp://logs", Daemon::Udp("logs".into(), 514)),
            ("syslog+tcp://[::1]:601", Daemon::Tcp("::1".into(), 601)),
        ] {
            assert_eq!(place(name), Some(Place::Syslog(daemon)));
        }
        for server in [
            "h:1",
            "//:1",
            "//h:0",
            "//h:",
            "//h:65536",
            "//::1",
            "//[::1",
            "//h/path",
            "//user@h",
        ] {
            assert_eq!(place(&format!("syslog+udp:{server}")), None, "{server}");
        }
        for name in ["", "file:", "/var/log/x", "stdout", "syslog+tls://h:1"] {
            assert_eq!(place(name), None, "{name}");
        }
    }
}
