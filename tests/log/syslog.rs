//! The bytes on the wire, and daemons that come and go.

use std::io::{BufRead, BufReader, Read};
use std::net::{TcpListener, TcpStream, UdpSocket};
use std::os::unix::net::{UnixDatagram, UnixListener};
use std::time::{Duration, SystemTime};

use cmdstat_client::{Event, Labels};
use tempfile::TempDir;

use super::{ALL_AT_ONCE, report_numbered, wait_for_lines, wait_for_log};
use super::{MS, logging_all, long_statement, parse, planned, report};
use crate::support::wait_for;

const READ_TIMEOUT: Option<Duration> = Some(Duration::from_secs(60));

fn datagram(receive: impl FnOnce(&mut [u8]) -> std::io::Result<usize>) -> String {
    let mut bytes = vec![0; 65_536];
    let len = receive(&mut bytes).unwrap();
    str::from_utf8(&bytes[..len]).unwrap().into()
}

fn accept(server: &TcpListener) -> BufReader<TcpStream> {
    server.set_nonblocking(true).unwrap();
    let (stream, _) = wait_for("a connection", || server.accept().ok());
    stream.set_nonblocking(false).unwrap();
    stream.set_read_timeout(READ_TIMEOUT).unwrap();
    BufReader::new(stream)
}

fn counted(stream: &mut impl BufRead) -> String {
    let mut len = Vec::new();
    stream.read_until(b' ', &mut len).unwrap();
    let len = str::from_utf8(&len).unwrap().trim_end().parse().unwrap();
    std::io::read_to_string(stream.take(len)).unwrap()
}

/// What follows the header of RFC 5424.
fn body(message: &str) -> &str {
    message.split_once(" - - ").unwrap().1
}

fn number(message: &str) -> u64 {
    let record = &message[message.find('{').unwrap()..];
    parse(record)[0]["rows"].as_u64().unwrap()
}

#[test]
fn each_transport_has_the_header_that_its_daemons_expect() {
    let folder = TempDir::new().unwrap();
    let unix = UnixDatagram::bind(folder.path().join("d")).unwrap();
    let unix_stream = UnixListener::bind(folder.path().join("s")).unwrap();
    let udp = UdpSocket::bind("127.0.0.1:0").unwrap();
    let tcp = TcpListener::bind("127.0.0.1:0").unwrap();
    unix.set_read_timeout(READ_TIMEOUT).unwrap();
    udp.set_read_timeout(READ_TIMEOUT).unwrap();
    let (mut collector, path) = planned(&ALL_AT_ONCE);
    collector.args.extend([
        format!("--log=syslog+unix:{}/d", folder.path().display()),
        format!("--log=syslog+unix:{}/s", folder.path().display()),
        format!("--log=syslog+udp://{}", udp.local_addr().unwrap()),
        format!("--log=syslog+tcp://{}", tcp.local_addr().unwrap()),
        "--syslog-facility=daemon".into(),
        "--syslog-tag=shop".into(),
    ]);
    let mut command = collector.command();
    command.env("TZ", "EAST-2");
    collector.restart_as(command);

    let time = SystemTime::UNIX_EPOCH + Duration::from_millis(1_577_934_245_500);
    let event = Event::new("SELECT 1", MS).ended_at(time);
    report(&collector, Labels::new(), [event, event.error("E")]);
    let (pid, mut tcp) = (collector.pid(), accept(&tcp));
    let records = wait_for_lines(&path, 2);
    collector.stop();
    let mut unix_lines = BufReader::new(unix_stream.accept().unwrap().0).lines();
    for (priority, record) in [30, 28].into_iter().zip(records.lines()) {
        let local = format!("<{priority}>Jan  2 05:04:05 shop[{pid}]: {record}");
        assert_eq!(datagram(|bytes| unix.recv(bytes)), local);
        assert_eq!(unix_lines.next().unwrap().unwrap(), local);
        let remote = datagram(|bytes| udp.recv(bytes));
        let (host, time) = (remote.split(' ').nth(2).unwrap(), &record[9..36]);
        let expected = format!("<{priority}>1 {time} {host} shop {pid} - - {record}");
        assert_eq!(remote, expected);
        assert_eq!(counted(&mut tcp), expected);
    }
}

#[test]
fn chunks_keep_within_their_size_split_no_character_and_join_up_in_every_format() {
    for (format, size) in [("jsonl", 1024), ("text", 128), ("csv", 131)] {
        let server = TcpListener::bind("127.0.0.1:0").unwrap();
        let target = format!("--log=syslog+tcp://{}", server.local_addr().unwrap());
        let chunk_size = format!("--syslog-chunk-size={size}");
        let args = [
            "--keep-literals",
            "--log-format",
            format,
            &target,
            &chunk_size,
        ];
        let (mut collector, path) = logging_all(&args[..if size == 1024 { 4 } else { 5 }]);
        let command = long_statement(200_000) + &"🦀".repeat(1000);
        report(&collector, Labels::new(), [Event::new(&command, MS)]);

        let (mut stream, mut joined, mut longest) = (accept(&server), String::new(), 0);
        for expected in 1.. {
            let message = counted(&mut stream);
            // The default size counts the header, and one that is given does not.
            let measured = if size == 1024 {
                &message
            } else {
                body(&message)
            };
            longest = measured.len().max(longest);
            let (mark, piece) = body(&message).split_once("] ").unwrap();
            let (at, total) = mark.split_once(' ').unwrap().1.split_once('/').unwrap();
            assert_eq!(at, expected.to_string());
            joined += piece.strip_suffix('|').unwrap();
            if at == total {
                break;
            }
        }
        assert!((size - 10..=size).contains(&longest), "{longest}");
        collector.stop();
        let file = std::fs::read_to_string(path).unwrap();
        let record = file[file.find(['{', '2']).unwrap()..].trim_end();
        assert!(joined == record.replace('\n', r"\x{0a}").replace('\t', r"\x{09}"));
    }
}

#[test]
fn records_wait_while_a_daemon_is_away_and_follow_when_it_is_back() {
    let folder = TempDir::new().unwrap();
    let socket = folder.path().join("socket");
    let unix = UnixDatagram::bind(&socket).unwrap();
    // An address of its own, so that no other test takes the ports in between.
    let host = ["127.0.0.1:0", "127.5.14.1:0"][usize::from(cfg!(target_os = "linux"))];
    let (udp, tcp) = (
        UdpSocket::bind(host).unwrap(),
        TcpListener::bind(host).unwrap(),
    );
    let (udp_address, tcp_address) = (udp.local_addr().unwrap(), tcp.local_addr().unwrap());
    let (collector, _) = logging_all(&[
        &format!("--log=syslog+unix:{}", socket.display()),
        &format!("--log=syslog+udp://{udp_address}"),
        &format!("--log=syslog+tcp://{tcp_address}"),
    ]);
    drop((accept(&tcp), tcp, udp, unix));
    std::fs::remove_file(&socket).unwrap();

    report_numbered(&collector, "SELECT 1", 0..40);
    for name in ["+unix", "+udp", "+tcp"] {
        let log = wait_for_log(&collector, name, |log| !log.error.is_empty());
        assert_eq!((log.written, log.dropped), (0, 0), "{log:?}");
    }

    let unix = UnixDatagram::bind(&socket).unwrap();
    let udp = UdpSocket::bind(udp_address).unwrap();
    let mut tcp = accept(&TcpListener::bind(tcp_address).unwrap());
    unix.set_read_timeout(READ_TIMEOUT).unwrap();
    udp.set_read_timeout(READ_TIMEOUT).unwrap();
    for expected in 0..40 {
        assert_eq!(number(&datagram(|bytes| unix.recv(bytes))), expected);
        assert_eq!(number(&datagram(|bytes| udp.recv(bytes))), expected);
        assert_eq!(number(&counted(&mut tcp)), expected);
    }
    for name in ["+unix", "+udp", "+tcp"] {
        wait_for_log(&collector, name, |log| {
            log.written == 40 && log.error.is_empty()
        });
    }
}

#[test]
fn a_record_that_a_broken_connection_cut_is_sent_again_from_its_start() {
    let server = TcpListener::bind("127.0.0.1:0").unwrap();
    let target = format!("--log=syslog+tcp://{}", server.local_addr().unwrap());
    let (collector, _) = logging_all(&["--keep-literals", &target]);
    // More than the buffers of a connection that is not read can hold.
    let command = long_statement(8_000_000);
    report(&collector, Labels::new(), [Event::new(&command, MS)]);
    let first_chunks = [(); 2].map(|()| counted(&mut accept(&server)));
    let [old, new] = [0, 1].map(|at| body(&first_chunks[at]).split_once(' ').unwrap());
    assert!(old.0 != new.0 && old.1 == new.1 && new.1.starts_with("1/"));
}
