//! `import --follow`, across each kind of rotation and its own restart.

use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::Child;

use super::{lines, packed};
use crate::support::{Collector, cmdstat, signal, wait_for, wait_for_exit};

struct Follower(Child);

impl Follower {
    fn start(collector: &Collector, log: &Path, flags: &[&str]) -> Self {
        let (mut command, said) = (cmdstat(), collector.temp.path().join("said"));
        command
            .args(["import", "--follow", "--to", &collector.address])
            .args(flags)
            .arg(log);
        command
            .env("XDG_STATE_HOME", collector.temp.path())
            .stderr(File::create(&said).unwrap());
        let follower = Self(command.spawn().unwrap());
        wait_for("it to start", || {
            fs::read_to_string(&said)
                .unwrap()
                .contains("following")
                .then_some(())
        });
        follower
    }

    fn stop(mut self) {
        signal(self.0.id(), "TERM");
        assert!(wait_for_exit(&mut self.0).success());
    }
}

impl Drop for Follower {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

fn append(path: &Path, text: &str) {
    let file = File::options().create(true).append(true).open(path);
    file.unwrap().write_all(text.as_bytes()).unwrap();
}

fn folder_of(collector: &Collector) -> PathBuf {
    let folder = collector.temp.path().join("logs");
    fs::create_dir(&folder).unwrap();
    folder
}

#[test]
fn each_statement_is_sent_once_across_rotations_and_restarts() {
    let mut collector = Collector::start(&[]);
    let folder = folder_of(&collector);
    let (log, rotated) = (folder.join("log"), |number| {
        folder.join(format!("log.{number}"))
    });
    append(&log, &lines(0..100, 0.5));
    let follower = Follower::start(&collector, &log, &[]);
    collector.wait_for_calls(100);

    // By renaming. The server writes to the old file for a while, and stops in the middle of a line.
    fs::rename(&log, rotated(1)).unwrap();
    append(&log, "");
    append(&rotated(1), &lines(100..200, 0.5));
    collector.wait_for_calls(200);
    let next = lines(200..300, 0.5);
    append(&log, &next[..next.len() - 30]);
    collector.wait_for_calls(299);
    follower.stop();
    append(&log, &next[next.len() - 30..]);
    let follower = Follower::start(&collector, &log, &[]);
    collector.wait_for_calls(300);

    // By copying, with lines that it has not seen, and the new log is soon as long as the old.
    signal(follower.0.id(), "STOP");
    append(&log, &lines(300..400, 0.5));
    fs::copy(&log, rotated(2)).unwrap();
    fs::write(&log, lines(400..700, 0.5)).unwrap();
    signal(follower.0.id(), "CONT");
    collector.wait_for_calls(700);

    // While it is not running, and the old log is packed.
    follower.stop();
    fs::write(
        folder.join("log.3.gz"),
        packed("gzip", &lines(400..800, 0.5)),
    )
    .unwrap();
    fs::remove_file(&log).unwrap();
    append(&log, &lines(800..900, 0.5));
    let follower = Follower::start(&collector, &log, &[]);
    collector.wait_for_calls(900);

    // While the collector is away.
    collector.stop();
    append(&log, &lines(900..1000, 0.5));
    collector.restart();
    collector.wait_for_calls(1000);
    follower.stop();
    let last = collector.stop();
    assert_eq!(
        (last.calls(), last.groups.len(), last.ledger.total.lost()),
        (1000, 1, 0)
    );
}

#[test]
fn in_a_folder_it_moves_on_to_the_newest_file_and_can_begin_at_the_end() {
    let mut collector = Collector::start(&[]);
    let folder = folder_of(&collector);
    append(&folder.join("monday.log"), &lines(0..100, 0.5));
    let follower = Follower::start(&collector, &folder, &["--from-end"]);
    let state = collector.temp.path().join("cmdstat-import");
    wait_for("its position", || {
        let saved = fs::read_dir(&state)
            .ok()?
            .filter_map(|file| fs::read_to_string(file.ok()?.path()).ok());
        saved.collect::<String>().contains("monday").then_some(())
    });
    append(&folder.join("monday.log"), &lines(100..110, 0.5));
    collector.wait_for_calls(10);
    append(&folder.join("tuesday.log"), &lines(110..120, 0.5));
    collector.wait_for_calls(20);
    follower.stop();
    assert_eq!(collector.stop().calls(), 20);
}
