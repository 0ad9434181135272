//! A real rsyslog, with Debian's defaults but its own socket, ports and files. It keeps the
//! facility `local3`. The benchmarks use this too.

use std::fs;
use std::net::{TcpStream, UdpSocket};
use std::path::PathBuf;
use std::process::{Child, Command};

use tempfile::TempDir;

use super::process::wait_for;

pub struct Rsyslog {
    child: Child,
    folder: TempDir,
    pub udp_port: u16,
    pub tcp_port: u16,
}

impl Rsyslog {
    pub fn start() -> Self {
        let folder = TempDir::new().unwrap();
        let free = UdpSocket::bind("127.0.0.1:0").and_then(|socket| socket.local_addr());
        let (udp_port, at) = (free.unwrap().port(), folder.path().display());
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
        let mut it = Self {
            child: command.spawn().expect("rsyslog is installed"),
            folder,
            udp_port,
            tcp_port: 0,
        };
        it.tcp_port = wait_for("rsyslog to listen", || {
            let port = fs::read_to_string(it.path("port"))
                .ok()?
                .trim()
                .parse()
                .ok()?;
            TcpStream::connect(("127.0.0.1", port)).ok()?;
            // It says so when all of its inputs are open.
            let said = fs::read_to_string(it.path("own")).ok()?;
            said.contains("] start").then_some(port)
        });
        it
    }

    /// Its `socket`, or the file in which an input ends: `unix`, `udp` or `tcp`.
    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn pid(&self) -> u32 {
        self.child.id()
    }
}

impl Drop for Rsyslog {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
