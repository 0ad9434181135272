//! `cmdstat top`, in a real terminal.

use std::fs;
use std::path::PathBuf;
use std::process::Command;
use std::time::{Duration, Instant};

use cmdstat_client::{Client, Event, Labels};

use crate::support::{Collector, cmdstat, incident, shop, signal, text, wait_for};

/// A shell in a tmux server of its own, 80×24.
struct Terminal {
    home: PathBuf,
}

impl Terminal {
    /// `before` goes in front of the command, and `flags` after it.
    fn top(collector: &Collector, before: &str, flags: &str) -> Self {
        let home = collector.temp.path().to_owned();
        // The script lets the test know the process, and the terminal's settings on either side.
        let (program, dir) = (cmdstat().get_program().to_owned(), collector.dir.display());
        let script = format!(
            "stty -g > before; echo $$ > pid\n\
             {before} exec '{}' top --dir '{dir}' --interval 500ms {flags}",
            program.display()
        );
        fs::write(home.join("top.sh"), script).unwrap();
        let terminal = Self { home };
        terminal.tmux(&["new-session", "-d", "-x80", "-y24", "env PS1='$ ' sh"]);
        terminal.keys(&["sh top.sh", "Enter"]);
        terminal.sees("cmdstat top");
        terminal
    }

    fn command(&self) -> Command {
        let mut tmux = Command::new("tmux");
        tmux.current_dir(&self.home).env_remove("NO_COLOR");
        tmux.args(["-u", "-f", "/dev/null", "-S", "./tmux"]);
        tmux
    }

    fn tmux(&self, args: &[&str]) -> String {
        let output = self.command().args(args).output().unwrap();
        assert!(output.status.success(), "{output:?}");
        text(&output.stdout)
    }

    fn keys(&self, keys: &[&str]) {
        self.tmux(&[&["send-keys"], keys].concat());
    }

    fn screen(&self) -> String {
        self.tmux(&["capture-pane", "-p"])
    }

    #[track_caller]
    fn until(&self, what: &str, check: impl Fn(&str) -> bool) -> String {
        let deadline = Instant::now() + Duration::from_secs(30);
        wait_for(what, || {
            let screen = self.screen();
            assert!(Instant::now() < deadline, "no {what} in\n{screen}");
            std::thread::sleep(Duration::from_millis(40));
            check(&screen).then_some(screen)
        })
    }

    #[track_caller]
    fn sees(&self, part: &str) -> String {
        self.until(part, |screen| screen.contains(part))
    }

    fn resize(&self, width: u16, height: u16) {
        let (width, height) = (format!("-x{width}"), format!("-y{height}"));
        self.tmux(&["resize-window", &width, &height]);
    }

    fn file(&self, name: &str) -> String {
        fs::read_to_string(self.home.join(name)).unwrap()
    }

    #[track_caller]
    fn is_restored(&self) {
        wait_for("the first screen and the cursor", || {
            let modes = self.tmux(&["display", "-p", "#{alternate_on} #{cursor_flag}"]);
            (modes == "0 1\n").then_some(())
        });
        self.keys(&["clear; stty -g > after; echo do''ne", "Enter"]);
        self.sees("done");
        assert_eq!(self.file("before"), self.file("after"));
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        let _ = self.command().arg("kill-server").output();
    }
}

fn report(client: &Client, command: &str, calls: u32, each_ms: u64) {
    let backend = client.backend(Labels::new().service("shop"));
    for _ in 0..calls {
        backend.record(Event::new(command, Duration::from_millis(each_ms)));
    }
    client.flush();
}

fn row<'a>(screen: &'a str, part: &str) -> Vec<&'a str> {
    let line = screen.lines().find(|line| line.contains(part));
    line.unwrap_or_default().split_whitespace().collect()
}

fn above(screen: &str, upper: &str, lower: &str) -> bool {
    matches!((screen.find(upper), screen.find(lower)), (Some(a), Some(b)) if a < b)
}

#[test]
#[ignore = "needs tmux"]
fn figures_are_those_of_the_window_and_keys_sort_filter_pause_and_explain() {
    let collector = Collector::start(&[]);
    let client = collector.client();
    report(&client, "SELECT a FROM slow", 100, 9000);
    collector.wait_for_calls(100);
    let top = Terminal::top(&collector, "", "--window 1m");
    report(&client, "SELECT a FROM slow", 10, 300);
    report(&client, "SELECT b FROM often", 100, 10);
    let screen = top.until("both shares", |screen| {
        screen.contains("75.0%") && screen.contains("25.0%") && screen.contains("q quit")
    });
    let slow = row(&screen, "FROM slow");
    assert_eq!([slow[0], slow[2], slow[3]], ["75.0%", "300", "ms"]);
    assert_eq!([slow[4], slow[5], slow[6]], ["304", "ms", "▇"], "{screen}");
    let often = row(&screen, "FROM often");
    let rate = |row: &[&str]| row[1].parse::<f64>().unwrap();
    assert!((rate(&often) / rate(&slow) - 10.0).abs() < 0.5, "{screen}");
    assert!(above(&screen, "FROM slow", "FROM often"));

    top.keys(&["s"]);
    top.until("the order by calls", |screen| {
        screen.contains("▼CALLS/S") && above(screen, "FROM often", "FROM slow")
    });
    top.keys(&["r"]);
    top.until("the reverse", |screen| {
        above(screen, "FROM slow", "FROM often")
    });
    top.keys(&["t"]);
    top.until("totals", |screen| {
        row(screen, "FROM slow").get(1) == Some(&"110")
    });
    top.keys(&["/", "OFTEN", "Enter"]);
    top.until("one row", |screen| {
        screen.contains("1 of 2") && !screen.contains("FROM slow")
    });
    top.keys(&["Enter"]);
    top.until("the details", |screen| {
        row(screen, "≤").ends_with(&["15.6", "ms", "100", "calls", &"█".repeat(41)])
            && row(screen, "service") == ["service", "shop"]
    });
    top.keys(&["?"]);
    top.sees("reverse the order");
    top.keys(&["q", "/", "C-u", "Enter", "p"]);
    let paused = top.until("the pause", |screen| {
        screen.contains("PAUSED") && screen.contains("p resume")
    });
    report(&client, "SELECT c FROM later", 1, 1);
    collector.wait_for_calls(211);
    // Two more snapshots take longer than a refresh.
    for calls in [212, 213] {
        report(&client, "SELECT c FROM later", 1, 1);
        collector.wait_for_calls(calls);
    }
    assert_eq!(top.screen(), paused);
    top.keys(&["p"]);
    top.sees("FROM later");
    top.keys(&["q"]);
    top.is_restored();
}

#[test]
#[ignore = "needs tmux"]
fn the_errors_of_a_known_command_count_in_the_window() {
    let collector = Collector::start(&[]);
    let client = collector.client();
    let backend = client.backend(Labels::new());
    let fail = || backend.record(Event::new("COMMIT", Duration::from_millis(2)).error("40001"));
    fail();
    collector.wait_for_calls(1);
    let top = Terminal::top(&collector, "", "--window 1m");
    (0..3).for_each(|_| fail());
    top.keys(&["Enter"]);
    top.until("the errors", |screen| {
        let errors = |name| row(screen, name).get(4).copied();
        (errors("window  "), errors("total  ")) == (Some("3"), Some("4"))
    });
}

#[test]
#[ignore = "needs tmux"]
fn a_stall_shows_while_it_lasts_with_its_blocking_tree() {
    let collector = Collector::start(&[]);
    let top = Terminal::top(&collector, "", "--window 1m");
    top.resize(130, 30);
    incident::pile_up(&collector, || {
        let screen = top.until("the stalled commands", |screen| {
            screen.matches("[Lock:relation]").count() == 2 && screen.contains("2 blocked")
        });
        assert_eq!(row(&screen, "] ALTER")[0], "50.0%", "{screen}");
        assert!(
            row(&screen, " load")[6].parse::<f64>().unwrap() > 0.1,
            "{screen}"
        );
        assert!(
            above(&screen, "psql", "└ 13") && above(&screen, "└ 13", " └ 14"),
            "{screen}"
        );
        top.keys(&["Tab", "Down", "Enter"]);
        top.until("the blocker", |screen| {
            row(screen, "blocked by").last() == Some(&"11")
        });
    });
}

#[test]
#[ignore = "needs tmux"]
fn rows_are_split_by_route_and_requests_are_apart_from_statements() {
    let collector = Collector::start(&[]);
    let top = Terminal::top(&collector, "", "--window 1m --by route");
    top.resize(120, 30);
    let client = collector.client();
    shop::serve(&client, "web", 7);
    let screen = top.until("all shares", |screen| {
        row(screen, "GET /cart").first() == Some(&"50.0%") && screen.contains("70.0%")
    });
    assert!(
        row(&screen, "70.0%").contains(&"/cart") && screen.contains("requests/s"),
        "{screen}"
    );
    top.keys(&["/", "select * from product where id = 3", "Enter"]);
    top.sees("2 of 6");
}

#[test]
#[ignore = "needs tmux"]
fn escape_sequences_stay_text_at_every_size_and_no_color_is_obeyed() {
    let collector = Collector::start(&[]);
    let client = collector.client();
    let labels = Labels::new().dialect(cmdstat_client::Dialect::Raw);
    let backend = client.backend(labels.service("\x1b[31mred").pid(4242));
    let hostile = "\x1b]2;title\x07\x1b[2J<b>表\u{202e}";
    backend.record(Event::new(hostile, Duration::from_secs(1)));
    backend.record(Event::new(&"長".repeat(5000), Duration::from_millis(1)));
    let _running = backend.start(hostile);
    backend.set_wait("Lock\x1b[5m");
    collector.wait_until("the wait", |snapshot| {
        snapshot.calls() == 2
            && snapshot
                .backends
                .iter()
                .any(|backend| !backend.wait.is_empty())
    });
    let top = Terminal::top(&collector, "NO_COLOR=1", "");
    let screen = top.sees("q quit");
    assert_eq!(screen.matches(r"\u{1b}]2;title\u{7}").count(), 2);
    assert_eq!(row(&screen, "4242")[1], "active", "{screen}");
    assert!(screen.lines().nth(23).unwrap().starts_with("q quit"));
    let styled = top.tmux(&["capture-pane", "-pe"]);
    let codes = (styled.split("\x1b[").skip(1)).flat_map(|escape| escape.split('m').next());
    let codes: Vec<_> = codes.flat_map(|list| list.split(';')).collect();
    let plain = ["0", "1", "2", "7", "39", "49"];
    assert!(codes.contains(&"7") && codes.iter().all(|code| plain.contains(code)));

    top.resize(160, 40);
    top.until("the wide layout", |screen| {
        screen.contains("ROWS/S")
            && screen.contains(r"\u{1b}[2J<b>表\u{202e}")
            && screen.lines().nth(39).unwrap().starts_with("q quit")
    });
    top.resize(20, 5);
    top.sees("Too small");
    top.resize(40, 10);
    top.sees("q quit");
    top.keys(&["End", "Enter", "End"]);
    top.sees(&"長".repeat(20));
    top.resize(80, 24);
    top.keys(&["q", "Tab", "Enter"]);
    top.sees(r"Lock\u{1b}[5m");
    assert_ne!(top.tmux(&["display", "-p", "#{pane_title}"]), "title\n");
}

#[test]
#[ignore = "needs tmux"]
fn a_banner_tells_of_loss_and_of_a_dead_collector_until_it_is_back() {
    let mut collector = Collector::start(&[]);
    let client = collector.client();
    let top = Terminal::top(&collector, "", "");
    assert!(!top.sees("No commands yet").contains('!'));
    client.count_dropped(5);
    report(&client, "SELECT 1", 15, 1);
    top.sees("! 5 of 20 events (25.0%) lost");
    collector.end_with("KILL");
    assert!(top.sees("is not running").contains("SELECT ?"));
    collector.restart();
    top.until("a live collector", |screen| {
        screen.contains("top  live") && !screen.contains("is not running")
    });
    // A live collector would put its directory back.
    collector.stop();
    fs::remove_dir_all(&collector.dir).unwrap();
    top.sees("no statistics in");
}

#[test]
#[ignore = "needs tmux"]
fn the_terminal_is_restored_after_a_suspension_and_after_a_signal() {
    let collector = Collector::start(&[]);
    let top = Terminal::top(&collector, "", "");
    top.keys(&["C-z"]);
    top.is_restored();
    top.keys(&["fg", "Enter"]);
    top.sees("q quit");
    signal(top.file("pid").trim().parse().unwrap(), "TERM");
    top.is_restored();
}

#[test]
fn without_a_terminal_it_says_what_to_use() {
    let output = cmdstat().arg("top").output().unwrap();
    assert_eq!(output.status.code(), Some(1));
    assert!(text(&output.stderr).contains("top needs a terminal"));
}
