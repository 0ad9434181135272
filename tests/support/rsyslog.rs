//! A real rsyslog, with Debian's defaults but its own socket, ports and files. It keeps the
//! facility `local3`. The benchmarks use this too.

use std::fs;
use std::net::TcpStream;
use std::path::PathBuf;
use std::process::Command;

use tempfile::TempDir;

use super::process::{KillOnDrop, free_udp_port, wait_for};

/// Gives a program a `/dev` of its own, in a private mount namespace, where `log` is `$0`.
const WITH_DEV_LOG: &str = r#"set -e
PATH=/usr/sbin:/usr/bin:/sbin:/bin
mkdir -p dev devices
mount --rbind /dev devices
ln -sfn "$PWD"/devices/* dev
ln -sfn "$0" dev/log
mount --bind dev /dev
exec unshare --map-user=1 --map-group=1 "$@""#;

pub struct Rsyslog {
    child: KillOnDrop,
    folder: TempDir,
    pub udp_port: u16,
    pub tcp_port: u16,
}

impl Rsyslog {
    pub fn start() -> Self {
        let folder = TempDir::new().unwrap();
        let (udp_port, at) = (free_udp_port(), folder.path().display());
        let mut config = format!(
            r#"# Or its own messages would go to the machine's log.
            global(workDirectory="{at}" processInternalMessages="on")
            module(load="imuxsock" SysSock.Use="off")
            module(load="imudp")
            module(load="imtcp")
            input(type="imuxsock" Socket="{at}/socket" ruleset="unix")
            input(type="imudp" address="127.0.0.1" port="{udp_port}" ruleset="udp")
            input(type="imtcp" address="127.0.0.1" port="0" listenPortFileName="{at}/port"
                  ruleset="tcp")
            action(type="omfile" file="{at}/own")
            "#
        );
        for name in ["unix", "udp", "tcp"] {
            config += &format!("ruleset(name=\"{name}\") {{ \nlocal3.info -{at}/{name}\n}}\n");
        }
        fs::write(folder.path().join("conf"), config).unwrap();
        let mut command = Command::new("/usr/sbin/rsyslogd");
        command.args(["-n", "-iNONE", "-f", &format!("{at}/conf")]);
        let mut rsyslog = Self {
            child: KillOnDrop(command.spawn().expect("rsyslog is installed")),
            folder,
            udp_port,
            tcp_port: 0,
        };
        rsyslog.tcp_port = wait_for("rsyslog to listen", || {
            let port = fs::read_to_string(rsyslog.path("port"))
                .ok()?
                .trim()
                .parse()
                .ok()?;
            TcpStream::connect(("127.0.0.1", port)).ok()?;
            // It says so when all of its inputs are open.
            let said = fs::read_to_string(rsyslog.path("own")).ok()?;
            said.contains("] start").then_some(port)
        });
        rsyslog
    }

    /// Its `socket`, or the file in which an input ends: `unix`, `udp` or `tcp`.
    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    /// A command line to put before that of a program which writes only to `/dev/log`. It needs
    /// user namespaces.
    pub fn launcher(&self) -> Vec<String> {
        let socket = self.path("socket").display().to_string();
        ["unshare", "-rm", "sh", "-c", WITH_DEV_LOG, &socket]
            .map(String::from)
            .into()
    }

    pub fn pid(&self) -> u32 {
        self.child.id()
    }
}
