//! Follows docs/guide.md, with the Django project in `project/` on a real PostgreSQL.
//! `tests/run guide --nocapture` prints what the page's commands give today.

mod page;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use jiff::Timestamp;
use serde_json::json;

use self::page::Section;
use crate::python::python;
use crate::support::cluster::Cluster;
use crate::support::libraries::workspace;
use crate::support::session::Session;
use crate::support::{Collector, cmdstat, succeed, wait_for};

struct Shop {
    collector: Collector,
    cluster: Cluster,
    project: PathBuf,
}

impl Shop {
    /// The server's extension reports its statements.
    fn with_extension() -> Self {
        let collector = Collector::start(&["--history-period", "1s"]);
        let mut cluster = Cluster::create();
        cluster.add_extension();
        cluster.configure(&[
            "shared_preload_libraries = 'cmdstat'",
            &format!("cmdstat.address = '{}'", collector.address),
        ]);
        Self::open(collector, cluster)
    }

    /// The application reports its statements, by the lines that the guide adds to its settings.
    fn with_package() -> Self {
        let shop = Self::open(Collector::start(&[]), Cluster::create());
        let added = Section::named("An N+1").blocks("python")[0].to_owned();
        shop.edit("settings.py", |settings| settings + &added);
        shop
    }

    fn open(collector: Collector, mut cluster: Cluster) -> Self {
        cluster.restart();
        cluster.untracked().run("CREATE DATABASE shop");
        let project = collector.temp.path().join("project");
        let mut copy = Command::new("cp");
        copy.arg("-R").arg(workspace().join("tests/guide/project"));
        succeed(copy.arg(&project), "");
        let shop = Self {
            collector,
            cluster,
            project,
        };
        shop.run("PGOPTIONS='-c cmdstat.track=none' python manage.py migrate --run-syncdb");
        let rows = fs::read(shop.project.join("rows.sql")).unwrap();
        shop.connect(&[("cmdstat.track", "none")]).run(rows);
        shop
    }

    fn connect(&self, options: &[(&str, &str)]) -> Session {
        (self.cluster).connect_with(&[&[("database", "shop")], options].concat())
    }

    /// A shell in the project, in a terminal of 110 columns.
    fn shell(&self) -> Command {
        let (python, cmdstat) = (python(&self.collector), cmdstat());
        let folder = |program: &Command| {
            Path::new(program.get_program())
                .parent()
                .map(Path::to_owned)
        };
        let path = [folder(&python), folder(&cmdstat), Some("/usr/bin".into())];
        let mut shell = Command::new("/bin/sh");
        shell.env_clear().current_dir(&self.project);
        shell.envs((python.get_envs()).filter_map(|(name, value)| Some((name, value?))));
        shell.env("PATH", std::env::join_paths(path.iter().flatten()).unwrap());
        shell.env("CMDSTAT_DIR", &self.collector.dir);
        shell.envs([("COLUMNS", "110"), ("PYTHONDONTWRITEBYTECODE", "1")]);
        shell.envs(self.cluster.environment());
        shell
    }

    fn run(&self, command: &str) {
        succeed(self.shell().args(["-c", command]), "");
    }

    fn edit(&self, file: &str, change: impl FnOnce(String) -> String) {
        let path = self.project.join(file);
        fs::write(&path, change(fs::read_to_string(&path).unwrap())).unwrap();
    }

    /// Plays 200 visitors, and waits until the collector has all their statements.
    fn visit(&self) {
        let sign_ups = || {
            let failed = self.collector.json(&["report", "--match", "INSERT"]);
            failed["selected"]["errors"].as_u64().unwrap()
        };
        let before = sign_ups();
        self.run("python manage.py visit 200");
        // The last statement of the last visitor is the fourth that fails.
        wait_for("the visitors", || (sign_ups() == before + 4).then_some(()));
    }
}

/// Waits for the start of a second, which is also that of a period of history.
fn next_second() -> String {
    let next = Timestamp::now().as_second() + 1;
    wait_for("the next second", || {
        (Timestamp::now().as_second() >= next).then(|| format!("@{next}"))
    })
}

#[test]
#[ignore = "needs PostgreSQL and Python's packages"]
fn a_slow_database() {
    let shop = Shop::with_extension();
    let start = next_second();
    shop.visit();
    let change = next_second();
    (shop.connect(&[("cmdstat.track", "none")])).run("DROP INDEX order_customer");
    shop.visit();

    let [report, diff, show] = Section::named("A slow database").steps();
    report.follow(shop.shell(), 0);
    (diff.at(&change).at(&start)).follow(shop.shell(), 0);
    show.follow(shop.shell(), 0);
}

#[test]
#[ignore = "needs PostgreSQL and Python's packages"]
fn a_lock_pile_up() {
    let shop = Shop::with_extension();
    let [activity, waits, looking_back] = Section::named("A lock pile-up").steps();
    let mut job = shop.connect(&[("application_name", "restock")]);
    job.run("BEGIN");
    job.run("UPDATE shop_product SET stock = stock + 100 WHERE stock < 2000");
    let moment = std::thread::scope(|scope| {
        // Should the test fail, the end of this connection lets the visitors go.
        let mut job = job;
        for _ in 0..3 {
            scope.spawn(|| shop.run("python manage.py visit 1"));
        }
        wait_for("three blocked backends", || {
            (shop.collector.json(&["activity"])["totals"]["blocked"] == 3).then_some(())
        });
        let [_, moment, _] = [(); 3].map(|()| next_second());
        activity.follow(shop.shell(), 0);
        job.run("COMMIT");
        moment
    });
    wait_for("the episode to end", || {
        (shop.collector.json(&["waits"])["blocking"][0]["ongoing"] == false).then_some(())
    });
    waits.follow(shop.shell(), 0);
    looking_back.at(&moment).follow(shop.shell(), 0);
}

const LOOP: &str = "order.lines.all()";
const JOIN: &str = "order.lines.select_related(\"product\")";

#[test]
#[ignore = "needs PostgreSQL and Python's packages"]
fn an_n_plus_one() {
    let (shop, section) = (Shop::with_package(), Section::named("An N+1"));
    let [all, route] = section.steps();
    shop.visit();
    all.follow(shop.shell(), 0);

    assert!(section.blocks("python")[1].contains(JOIN));
    shop.edit("shop/views.py", |views| views.replace(LOOP, JOIN));
    shop.run("cmdstat reset");
    shop.visit();
    route.follow(shop.shell(), 0);
    assert_eq!(shop.collector.json(&["report"])["n_plus_ones"], json!([]));
}

#[test]
#[ignore = "needs PostgreSQL and Python's packages"]
fn a_gate_in_ci() {
    let shop = Shop::with_package();
    let [save, compare] = Section::named("A gate in CI").steps();
    shop.edit("shop/views.py", |views| views.replace(LOOP, JOIN));
    save.follow(shop.shell(), 0);
    shop.edit("shop/views.py", |views| views.replace(JOIN, LOOP));
    compare.follow(shop.shell(), 3);
}

#[test]
#[ignore = "needs PostgreSQL and Python's packages"]
fn the_figures_in_psql() {
    let (shop, section) = (
        Shop::with_extension(),
        Section::named("The figures in psql"),
    );
    shop.visit();
    // The server's user can reach neither the build nor the collector's directory, so it gets copies.
    let folder = shop.cluster.folder();
    fs::copy(cmdstat().get_program(), folder.join("cmdstat")).unwrap();
    let snapshot = fs::read(shop.collector.dir.join("snapshot")).unwrap();
    shop.cluster.add_file("snapshot", &snapshot);
    let set_up = section.blocks("sql")[0]
        .replace("/usr/local/bin", folder.to_str().unwrap())
        .replace("/var/lib/cmdstat", folder.to_str().unwrap());
    shop.connect(&[]).run(set_up);
    let [query] = section.steps();
    let mut shell = shop.shell();
    shell.env("PGDATABASE", "shop");
    query.follow(shell, 0);
}
