//! A shop's database with pg_stat_statements, a collector, and the servers that run between them.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::path::PathBuf;
use std::process::{Child, Command};

use serde_json::{Value, json};

use super::{python, row_of, rows_of, run_cleanly, wait_for_goodbyes};
use crate::support::cluster::Cluster;
use crate::support::{Collector, cmdstat, signal, succeed, text, wait_for, wait_for_exit};

/// The applications bind this value, and put it into paths.
pub const SECRET: &str = "hunter";
/// Each cart has this many lines, and so its N+1 this many calls.
pub const LINES: u64 = 6;

const SCHEMA: &str = "
    CREATE EXTENSION pg_stat_statements;
    CREATE ROLE clerk LOGIN SUPERUSER;
    CREATE TABLE product (id int PRIMARY KEY, name text, price int);
    CREATE TABLE line (id serial PRIMARY KEY, cart int, product_id int REFERENCES product);
    CREATE TABLE coupon (code text UNIQUE DEFERRABLE INITIALLY DEFERRED);
    INSERT INTO product SELECT n, 'tea', n FROM generate_series(1, 6) n;
    INSERT INTO line (cart, product_id) SELECT cart, id FROM product, generate_series(1, 3) cart";

pub struct Shop {
    pub collector: Collector,
    pub cluster: Cluster,
}

impl Shop {
    /// Its collector logs every statement with all that it is sent.
    pub fn open() -> Self {
        let mut collector = Collector::stopped(&["--keep-literals", "--log-min-duration", "0"]);
        let log = collector.temp.path().join("statements");
        (collector.args).extend(["--log".into(), format!("file:{}", log.display())]);
        collector.restart();
        let mut cluster = Cluster::create();
        cluster.configure(&["shared_preload_libraries = pg_stat_statements"]);
        cluster.restart();
        cluster.connect().run(SCHEMA);
        Self { collector, cluster }
    }

    pub fn python(&self) -> Command {
        let mut python = python(&self.collector);
        python.envs(self.cluster.environment());
        python.env("PGUSER", "clerk");
        python
    }

    /// Runs a module of `apps/` to its end.
    #[track_caller]
    pub fn run(&self, module_and_args: &str) {
        run_cleanly(self.python().arg("-m").args(module_and_args.split(' ')), "");
        wait_for_goodbyes(&self.collector, 1);
    }

    /// Each statement on the shop's tables, and each commit, has the server's calls and rows.
    #[track_caller]
    pub fn assert_same_as_server(&self) {
        let query = "SELECT query, calls, rows FROM pg_stat_statements \
                     WHERE userid = 'clerk'::regrole";
        let of_server = self.cluster.connect().run(query);
        let line = |row: &Vec<String>| json!({"command": row[0]}).to_string() + "\n";
        let input = String::from_iter(of_server.iter().map(line));
        let normalised = succeed(cmdstat().arg("normalize"), &input);
        let mut expected = BTreeMap::<String, [u64; 2]>::new();
        for (line, row) in normalised.lines().zip(&of_server) {
            let command = serde_json::from_str::<Value>(line).unwrap()["command"].take();
            let sums = expected.entry(command.as_str().unwrap().into());
            for (sum, figure) in sums.or_default().iter_mut().zip(&row[1..]) {
                *sum += figure.parse::<u64>().unwrap();
            }
        }
        // The server counts no failed call, but for a COMMIT that a deferred constraint refuses.
        let successes = |row: &Value| {
            let failed = row["errors"]
                .as_u64()
                .filter(|_| row["command"] != "COMMIT");
            let calls = row["calls"].as_u64()? - failed.unwrap_or(0);
            let figures = [calls, row["rows"].as_u64()?];
            (calls > 0).then_some((row["command"].as_str()?.to_owned(), figures))
        };
        let rows = rows_of(&self.collector, &["--dialect", "postgres"]);
        let mut reported = BTreeMap::from_iter(rows.iter().flat_map(successes));
        let words = ["product", "line", "COMMIT"];
        for figures in [&mut expected, &mut reported] {
            figures.retain(|command, _| words.iter().any(|word| command.contains(word)));
        }
        assert!(expected.len() >= 2, "{expected:?}");
        assert_eq!(reported, expected);
    }

    /// The statement that reads a product's price ran once for each line, in each of the requests.
    #[track_caller]
    pub fn assert_n_plus_one(&self, route: &str, requests: u64) {
        let flags = [
            "--by",
            "route,database,user",
            "--tag",
            &format!("route={route}"),
        ];
        let row = row_of(&self.collector, "price", &flags);
        assert_eq!(row["calls"], requests * LINES, "{row:#}");
        assert_eq!(row["calls_per_request"], LINES as f64, "{row:#}");
        assert_eq!(row["n_plus_one"], true);
        assert_eq!([&row["database"], &row["user"]], ["postgres", "clerk"]);
    }

    /// Waits until the activity view has a backend in this state with this in its command.
    #[track_caller]
    pub fn wait_for_activity(&self, state: &str, command: &str) -> Value {
        wait_for(&format!("{state}: {command}"), || {
            let activity = self.collector.json(&["activity"]);
            let is_it = |backend: &&Value| {
                backend["state"] == state && backend["command"].to_string().contains(command)
            };
            activity["backends"].as_array()?.iter().find(is_it).cloned()
        })
    }

    /// Stops the collector, and returns its log.
    pub fn statement_log(&mut self) -> String {
        self.collector.stop();
        text(&fs::read(self.collector.temp.path().join("statements")).unwrap())
    }

    #[track_caller]
    pub fn assert_no_secret_was_sent(&mut self) {
        let log = self.statement_log();
        assert!(log.contains("product"), "{log}");
        assert_eq!(log.lines().find(|line| line.contains(SECRET)), None);
    }
}

/// gunicorn or uvicorn, on a free port.
pub struct Server {
    child: Child,
    log: PathBuf,
    url: String,
}

impl Server {
    pub fn gunicorn(shop: &Shop, args: &str) -> Self {
        let options = "gunicorn --bind 127.0.0.1:0 --no-control-socket";
        Self::start(shop, &format!("{options} {args}"))
    }

    pub fn uvicorn(shop: &Shop, args: &str) -> Self {
        Self::start(shop, &format!("uvicorn --port 0 --no-access-log {args}"))
    }

    fn start(shop: &Shop, args: &str) -> Self {
        let (mut python, log) = (shop.python(), shop.collector.temp.path().join("server"));
        python.arg("-m").args(args.split(' '));
        let child = python.stderr(File::create(&log).unwrap()).spawn().unwrap();
        let url = String::new();
        let mut server = Self { child, log, url };
        server.url = wait_for("the server to listen", || {
            let (ended, log) = (server.child.try_wait().unwrap(), server.log());
            assert!(ended.is_none(), "the server ended: {log}");
            Some(
                log[log.find("http://127.0.0.1:")?..]
                    .split_once(' ')?
                    .0
                    .into(),
            )
        });
        server
    }

    fn log(&self) -> String {
        text(&fs::read(&self.log).unwrap())
    }

    /// Sends a request such as `GET /`, and returns the answer's body.
    #[track_caller]
    pub fn request(&self, line: &str, status: u16) -> String {
        let (method, path) = line.split_once(' ').unwrap();
        let config = (ureq::Agent::config_builder().proxy(None))
            .http_status_as_error(false)
            .allow_non_standard_methods(true)
            .timeout_global(Some(std::time::Duration::from_secs(60)));
        let request = ureq::http::Request::builder().method(method);
        let request = request.uri(format!("{}{path}", self.url)).body("").unwrap();
        let mut response = config.build().new_agent().run(request).unwrap();
        assert_eq!(response.status(), status, "{line}: {}", self.log());
        response.body_mut().read_to_string().unwrap()
    }

    /// Gets each path from a thread of its own, `times` times. Each must answer a cart's total.
    pub fn get_totals(&self, paths: &[&str], times: u64) {
        std::thread::scope(|scope| {
            for path in paths {
                let get = move |_| assert_eq!(self.request(&format!("GET {path}"), 200), "21");
                scope.spawn(move || (0..times).for_each(get));
            }
        });
    }

    /// Stops it as a service manager does. The package must have logged no fault.
    #[track_caller]
    pub fn stop(mut self) {
        signal(self.child.id(), "TERM");
        wait_for_exit(&mut self.child);
        assert!(!self.log().contains("cmdstat could not"), "{}", self.log());
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        // gunicorn's workers end when they find their parent gone.
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
