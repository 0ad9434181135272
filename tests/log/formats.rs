//! The three formats, and what a hostile command can do to them.

use std::fs;
use std::time::{Duration, SystemTime};

use cmdstat_client::{Event, Labels};

use super::{MS, logging_all, long_statement, parse, records, report, wait_for_lines};
use crate::support::Collector;

const COMMAND: &str = "select *\nfrom t where id = 7";
const FORGERY: &[u8] = b"=1+1 \x1b[2J\xc2\x9b\xe2\x80\xae\xff\0\r\"}\n\
    2030-01-02 03:04:05.678 UTC [1]: LOG:  duration: 1.000 ms  statement: \",x\n";

fn log_of(format: &str, args: &[&str], send: impl Fn(&Collector)) -> String {
    let (mut collector, path) = logging_all(&[&["--log-format", format], args].concat());
    send(&collector);
    collector.stop();
    fs::read_to_string(path).unwrap()
}

/// A plain record, and one with every field.
fn examples(collector: &Collector) {
    let time = SystemTime::UNIX_EPOCH + Duration::from_micros(1_577_934_245_678_901);
    let plain = Event::new(COMMAND, Duration::from_micros(1250)).rows(1);
    report(collector, Labels::new().pid(7), [plain.ended_at(time)]);
    let full = Event::new(COMMAND, Duration::from_nanos(2_000_000_501));
    let full = (full.error("42P01").nested(true).query_id(u64::MAX)).parameters("$1 = 'x'");
    let labels = Labels::new().pid(8).service("shop").database("main");
    let labels = labels.user("app").application("a b");
    report(collector, labels, [full.ended_at(time + 1000 * MS)]);
}

/// The examples with their literals, and with what may vary taken out.
fn golden(format: &str) -> String {
    let log = log_of(format, &["--keep-literals"], examples);
    // A time travels as whole microseconds from a base that has nanoseconds.
    let log = log.replace(".678900", ".678901");
    log.replace("597fdddc6d533c76", "F")
}

#[test]
fn jsonl_has_the_documented_fields() {
    let expected = [
        r#"{"time":"2020-01-02T03:04:05.678901Z","duration_ms":1.250,"fingerprint":"F","#,
        r#""command":"select *\nfrom t where id = 7","rows":1,"pid":7}"#,
        "\n",
        r#"{"time":"2020-01-02T03:04:06.678901Z","duration_ms":2000.000501,"fingerprint":"F","#,
        r#""command":"select *\nfrom t where id = 7","rows":0,"error":"42P01","pid":8,"#,
        r#""service":"shop","database":"main","user":"app","application":"a b","#,
        r#""query_id":"-1","parameters":"$1 = 'x'","nested":true}"#,
        "\n",
    ];
    assert_eq!(golden("jsonl"), expected.concat());
}

#[test]
fn csv_has_the_documented_columns() {
    let expected = r#"time,duration_ms,fingerprint,command,rows,error,pid,service,database,user,application,query_id,parameters,marks,sample_rate,missing
2020-01-02T03:04:05.678901Z,1.250,F,"select *
from t where id = 7",1,,7,,,,,,,,,
2020-01-02T03:04:06.678901Z,2000.000501,F,"select *
from t where id = 7",0,"42P01",8,"shop","main","app","a b",-1,"$1 = 'x'",nested,,
"#;
    assert_eq!(golden("csv"), expected);
}

#[test]
fn text_has_the_lines_of_postgresql() {
    let command = "select *\n\tfrom t where id = 7";
    let first = "2020-01-02 03:04:05.678901 UTC [7]: fingerprint=F,rows=1";
    let second = "2020-01-02 03:04:06.678901 UTC [8]: user=app,db=main,app=a b,service=shop,\
                  fingerprint=F,rows=0,queryid=-1,error_code=42P01,nested";
    let expected = format!(
        "{first} LOG:  duration: 1.250 ms  statement: {command}\n\
         {second} LOG:  duration: 2000.001 ms  statement: {command}\n\
         {second} DETAIL:  parameters: $1 = 'x'\n\
         {second} ERROR:  failed with code 42P01\n\
         {second} STATEMENT:  {command}\n"
    );
    assert_eq!(golden("text"), expected);
}

#[test]
fn no_literal_or_parameter_is_logged_unless_asked_for() {
    let long = format!("SELECT '{}'", "secret".repeat(50_000));
    for format in ["jsonl", "csv", "text"] {
        let log = log_of(format, &[], |collector| {
            let event = |text| Event::new(text, MS).parameters("$1 = 'secret'").error("E");
            let texts = ["SELECT 'secret' /* secret */", &long[..40_000], &long];
            report(collector, Labels::new(), texts.map(event));
        });
        assert!(log.matches("SELECT ?").count() >= 3, "{log:.2000}");
        assert!(!log.contains("secret"), "{log:.2000}");
    }
}

#[test]
fn no_command_or_label_forges_a_record_or_drives_a_terminal() {
    let [jsonl, csv, text] = ["jsonl", "csv", "text"].map(|format| {
        let log = log_of(format, &["--keep-literals"], |collector| {
            let labels = Labels::new().service(FORGERY).database(FORGERY);
            let event = Event::new(FORGERY, MS).parameters(FORGERY);
            let event = event.error("\n,user=x LOG:  \x1b\"");
            report(
                collector,
                labels.user(FORGERY).application(FORGERY),
                [event],
            );
        });
        let is_harmful = |character: char| {
            (character.is_control() && character != '\n' && character != '\t')
                || character == '\u{202e}'
        };
        assert!(!log.contains(is_harmful), "{log:?}");
        log
    });

    let [record] = &parse(&jsonl)[..] else {
        panic!("{jsonl}")
    };
    for field in ["command", "parameters", "service", "application"] {
        assert_eq!(record[field], *String::from_utf8_lossy(FORGERY));
    }

    let mut reader = csv::Reader::from_reader(csv.as_bytes());
    let rows: Vec<_> = reader.records().map(Result::unwrap).collect();
    assert_eq!(rows.len(), 1);
    for column in [3, 7, 8, 9, 10, 12] {
        assert!(rows[0][column].starts_with(r"'=1+1 \x{1b}[2J\x{c2}\x{9b}"));
        assert!(rows[0][column].ends_with("statement: \",x\n"));
    }

    let starts = text.lines().filter(|line| !line.starts_with('\t'));
    let prefixes: Vec<_> = starts
        .map(|start| start.split_once(":  ").unwrap().0)
        .collect();
    let levels = prefixes
        .iter()
        .map(|prefix| prefix.rsplit(' ').next().unwrap());
    assert!(levels.eq(["LOG", "DETAIL", "ERROR", "STATEMENT"]), "{text}");
    assert!(
        prefixes
            .iter()
            .all(|prefix| prefix.matches("user=").count() == 1)
    );
}

#[test]
fn a_command_of_16_mib_is_whole_with_literals_and_marked_as_cut_without() {
    let columns: String = (0..20_000).map(|n| format!("c{n}, ")).collect();
    let wide = format!("SELECT {columns}1");
    let mut longest = long_statement((16 << 20) - 200);
    longest += &" ".repeat((16 << 20) - longest.len());

    let (mut collector, path) = logging_all(&["--keep-literals"]);
    let events = [Event::new(&wide, MS).parameters("$1 = 2")];
    report(&collector, Labels::new(), events);
    wait_for_lines(&path, 1);
    report(&collector, Labels::new(), [Event::new(&longest, MS)]);
    collector.stop();
    let logged = records(&path);
    assert!(logged[0]["command"] == wide && logged[0]["parameters"] == "$1 = 2");
    assert!(logged[1]["command"] == longest);
    assert!(logged[0]["cut"].is_null() && logged[1]["incomplete"].is_null());

    let send = |collector: &Collector| report(collector, Labels::new(), events);
    let logged = parse(&log_of("jsonl", &[], send));
    assert_eq!(logged[0]["cut"], true);
    assert_eq!(logged[0]["command"], wide[..64 << 10]);
}

#[test]
fn a_command_too_long_to_travel_is_logged_by_its_start_and_marked() {
    let command = format!("SELECT '{}'", "x".repeat(16 << 20));
    let send = |collector: &Collector| report(collector, Labels::new(), [Event::new(&command, MS)]);
    let logged = parse(&log_of("jsonl", &["--keep-literals"], send));
    let start = logged[0]["command"].as_str().unwrap();
    assert!(start.len() > 100 && command.starts_with(start));
    assert_eq!(logged[0]["incomplete"], true);
}
