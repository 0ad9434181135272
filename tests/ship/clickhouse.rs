//! A ClickHouse server on loopback, with a configuration and a certificate of its own.

use std::fs::{self, File};
use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::path::PathBuf;
use std::process::{Child, Command};

use tempfile::TempDir;

use crate::support::{cmdstat, wait_for};

pub const PASSWORD: &str = "pass:wörd &=7";

pub struct ClickHouse {
    home: TempDir,
    http: u16,
    https: u16,
    child: Option<Child>,
}

impl ClickHouse {
    /// Its users are `default`, `shipper` with [`PASSWORD`], and `reader`, who may only read.
    /// Its cluster `pair` has the databases `left` and `right` for shards.
    pub fn start() -> Self {
        Self::start_with("")
    }

    /// The same, with further elements of its configuration.
    pub fn start_with(more: &str) -> Self {
        let home = TempDir::new().unwrap();
        let listeners = [(); 3].map(|()| TcpListener::bind("127.0.0.1:0").unwrap());
        let [http, https, tcp] = listeners.map(|listener| listener.local_addr().unwrap().port());
        let path = home.path().display();
        let shards = ["left", "right"].map(|name| {
            format!(
                "<shard><replica><host>127.0.0.1</host><port>{tcp}</port>
                 <default_database>{name}</default_database></replica></shard>"
            )
        });
        let config = format!(
            "<yandex><logger><console>1</console><level>warning</level></logger>
             <listen_host>127.0.0.1</listen_host><http_port>{http}</http_port>
             <https_port>{https}</https_port><tcp_port>{tcp}</tcp_port>
             <openSSL><server><certificateFile>{path}/cert.pem</certificateFile>
             <privateKeyFile>{path}/key.pem</privateKeyFile>
             <verificationMode>none</verificationMode></server></openSSL>
             <path>{path}/data/</path><users_config>users.xml</users_config>
             <mark_cache_size>10000000</mark_cache_size><timezone>Asia/Tokyo</timezone>
             <remote_servers><pair>{}</pair></remote_servers>{more}</yandex>",
            shards.concat()
        );
        let users = [
            ("default", "", "default"),
            ("shipper", &*PASSWORD.replace('&', "&amp;"), "default"),
            ("reader", "", "readonly"),
        ]
        .map(|(name, password, profile)| {
            format!(
                "<{name}><password>{password}</password><networks><ip>127.0.0.1</ip></networks>
                 <profile>{profile}</profile><quota>default</quota></{name}>"
            )
        });
        let users = format!(
            "<yandex><profiles><default><insert_distributed_sync>1</insert_distributed_sync>
             </default><readonly><log_queries>1</log_queries><readonly>1</readonly></readonly>
             </profiles>
             <users>{}</users><quotas><default/></quotas></yandex>",
            users.concat()
        );
        fs::write(home.path().join("config.xml"), config).unwrap();
        fs::write(home.path().join("users.xml"), users).unwrap();
        let request = "req -x509 -newkey rsa:2048 -nodes -days 2 -keyout key.pem -out cert.pem \
            -subj /CN=test -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE";
        let mut openssl = Command::new("openssl");
        let made = openssl.args(request.split(' ')).current_dir(&home).output();
        assert!(made.unwrap().status.success());
        let mut server = Self {
            home,
            http,
            https,
            child: None,
        };
        server.restart();
        server
    }

    pub fn file(&self, name: &str) -> PathBuf {
        self.home.path().join(name)
    }

    pub fn restart(&mut self) {
        let log = File::create(self.file("log")).unwrap();
        let mut command = Command::new("/usr/sbin/clickhouse-server");
        command.arg("--config-file").arg(self.file("config.xml"));
        command.stdout(log.try_clone().unwrap()).stderr(log);
        self.child = Some(command.current_dir(&self.home).spawn().unwrap());
        wait_for("ClickHouse to answer", || {
            let ended = self.child.as_mut().unwrap().try_wait().unwrap();
            assert!(
                ended.is_none(),
                "{:?}",
                fs::read_to_string(self.file("log"))
            );
            self.try_sql("SELECT 1").ok()
        });
    }

    pub fn kill(&mut self) {
        if let Some(mut child) = self.child.take() {
            let _ = child.kill();
            let _ = child.wait();
        }
    }

    pub fn try_sql(&self, sql: &str) -> Result<String, String> {
        let exchange = || {
            let mut stream = TcpStream::connect(("127.0.0.1", self.http))?;
            let (len, mut answer) = (sql.len(), String::new());
            write!(
                stream,
                "POST / HTTP/1.0\r\nContent-Length: {len}\r\n\r\n{sql}"
            )?;
            stream.read_to_string(&mut answer).map(|_| answer)
        };
        let answer = exchange().map_err(|error| error.to_string())?;
        match answer.split_once("\r\n\r\n") {
            Some((head, body)) if head.contains(" 200 ") => Ok(body.trim_end().into()),
            _ => Err(answer),
        }
    }

    #[track_caller]
    pub fn sql(&self, sql: &str) -> String {
        self.try_sql(sql).unwrap()
    }

    pub fn https_url(&self) -> String {
        format!("https://127.0.0.1:{}", self.https)
    }

    /// A command of cmdstat that uses this server, over HTTP.
    pub fn cmdstat(&self, args: &[&str]) -> Command {
        client(&format!("http://127.0.0.1:{}", self.http), args)
    }
}

pub fn client(url: &str, args: &[&str]) -> Command {
    let mut command = cmdstat();
    command.env_remove("CMDSTAT_CLICKHOUSE_USER");
    command.env_remove("CMDSTAT_CLICKHOUSE_PASSWORD");
    command.args(args).args(["--clickhouse", url]);
    command
}

impl Drop for ClickHouse {
    fn drop(&mut self) {
        self.kill();
    }
}
