//! A client on both sides of a fork, and in a host that closes descriptors.
#![allow(unsafe_code)]

mod support;

use std::io::{ErrorKind, Read};
use std::os::unix::net::UnixStream;
use std::sync::atomic::{AtomicBool, Ordering};
use std::{process, thread};

use cmdstat_client::{Client, Key, Labels, State};
use support::{Spy, event, in_child};

#[test]
fn a_child_is_a_new_sender_and_leaves_its_parents_batch_alone() {
    let mut spy = Spy::new();
    spy.keys.push(Key::from_bytes([3; 32]));
    let client = spy
        .builder()
        .key(spy.keys[0].clone())
        .threadless()
        .build()
        .unwrap();
    let backend = client.backend(Labels::new());
    backend.record(event("sent before"));
    client.flush();
    backend.record(event("waiting"));
    let child = || {
        backend.record(event("child"));
        let grandchild = || {
            backend.record(event("grandchild"));
            client.close();
        };
        assert_eq!(in_child(grandchild), 0);
        client.close();
        assert_eq!(client.stats().events, 1);
    };
    assert_eq!(in_child(child), 0);
    client.flush();

    assert_eq!(
        spy.read().texts(),
        ["sent before", "grandchild", "child", "waiting"]
    );
    let ours: Vec<_> = spy
        .events
        .iter()
        .map(|event| event.header.pid == process::id())
        .collect();
    assert_eq!(
        (&ours[..], spy.senders().len()),
        (&[true, false, false, true][..], 3)
    );
    spy.assert_ledger_balances();
}

#[test]
fn a_child_gets_its_own_ticker() {
    let mut spy = Spy::new();
    let client = spy.client();
    let backend = client.backend(Labels::new().unlisted());
    let child = || {
        backend.record(event("child"));
        let listed = client.backend(Labels::new());
        let _running = listed.start("running");
        spy.wait_until(|spy| spy.texts() == ["child"] && spy.shows(State::Active));
    };
    assert_eq!(in_child(child), 0);
}

#[test]
fn a_child_that_only_drops_what_it_inherited_sends_nothing() {
    let mut spy = Spy::new();
    let client = spy.threadless();
    let backend = client.backend(Labels::new());
    backend.record(event(&"long".repeat(20_000)));
    let mut timer = Some(backend.start("running"));
    assert_eq!(in_child(|| drop((timer.take(), client.flush()))), 0);
    timer.take().unwrap().finish(1);
    drop(timer);
    let mut inherited = Some((client, backend));
    assert_eq!(in_child(|| drop(inherited.take())), 0);
    assert!(spy.read().wire.is_empty());

    drop(inherited);
    assert_eq!(spy.read().events.len(), 2);
}

#[test]
fn a_client_stays_closed_in_a_child() {
    let mut spy = Spy::new();
    let client = spy.client();
    let backend = client.backend(Labels::new().unlisted());
    let record = || {
        backend.record(event("too late"));
        client.flush();
        assert_eq!(client.stats().dropped, 1);
    };
    let close_first = || {
        client.close();
        record();
    };
    assert_eq!(in_child(close_first), 0);
    client.close();
    assert_eq!(in_child(record), 0);
    assert!(spy.read().wire.is_empty());
}

#[test]
fn forking_under_load_never_deadlocks_or_loses_the_address() {
    let spy = Spy::new();
    let by_name = Client::builder().address(format!("localhost:{}", spy.address().port()));
    let client = by_name
        .max_datagram(512)
        .chunk_rate(1 << 30)
        .build()
        .unwrap();
    let (backend, long) = (client.backend(Labels::new()), "x".repeat(40_000));
    let use_every_lock = || {
        (0..100).for_each(|_| backend.start("SELECT 1").finish(1));
        client.backend(Labels::new()).record(event(&long));
        client.tick();
        client.flush();
    };
    let child = || {
        use_every_lock();
        assert_eq!((client.stats().events, client.stats().sent), (101, 101));
    };
    let done = AtomicBool::new(false);
    thread::scope(|scope| {
        for _ in 0..3 {
            scope.spawn(|| {
                while !done.load(Ordering::Relaxed) {
                    use_every_lock();
                }
            });
        }
        let failure = (0..200)
            .map(|_| in_child(child))
            .find(|&status| status != 0);
        done.store(true, Ordering::Relaxed);
        assert_eq!(failure, None);
    });
}

/// Closes every descriptor from `first` on, as a daemon does.
fn close_from(first: i32) {
    for descriptor in first..1024 {
        // SAFETY: only a child calls this, and it exits without using or dropping their owners.
        unsafe { libc::close(descriptor) };
    }
}

#[test]
fn a_descriptor_that_was_closed_and_reused_is_neither_written_nor_closed() {
    for used_in_child in [false, true] {
        let mut spy = Spy::new();
        let client = spy.threadless();
        let backend = client.backend(Labels::new());
        let send = |text| {
            backend.record(event(text));
            client.flush();
        };
        send("parent");
        let child = || {
            if used_in_child {
                send("before");
            }
            close_from(3);
            let pairs: Vec<_> = (0..100).map(|_| UnixStream::pair().unwrap()).collect();
            send("after");
            client.close();
            for mut end in pairs.iter().flat_map(|(left, right)| [left, right]) {
                end.set_nonblocking(true).unwrap();
                assert_eq!(
                    end.read(&mut [0]).unwrap_err().kind(),
                    ErrorKind::WouldBlock
                );
            }
        };
        assert_eq!(in_child(child), 0);
        assert_eq!(spy.read().texts().last().unwrap(), "after");
        spy.assert_ledger_balances();
    }
}

#[test]
fn the_socket_never_takes_the_place_of_a_closed_standard_stream() {
    let mut spy = Spy::new();
    let client = spy.threadless();
    let child = || {
        close_from(0);
        client.backend(Labels::new()).record(event("SELECT 1"));
        client.flush();
        for stream in 0..3 {
            // SAFETY: the call only asks whether the descriptor is open.
            assert_eq!(unsafe { libc::fcntl(stream, libc::F_GETFD) }, -1);
        }
    };
    assert_eq!(in_child(child), 0);
    assert_eq!(spy.read().texts(), ["SELECT 1"]);
}

#[cfg(target_os = "linux")]
#[test]
fn closing_ends_the_thread_and_frees_its_descriptors() {
    let spy = Spy::new();
    let count = |folder| std::fs::read_dir(folder).unwrap().count();
    let held = || (count("/proc/self/task"), count("/proc/self/fd"));
    let child = || {
        let before = held();
        let client = spy.client();
        client.backend(Labels::new()).record(event("SELECT 1"));
        client.flush();
        // The ticker, its alarm and the socket.
        assert_eq!(held(), (before.0 + 1, before.1 + 2));
        client.close();
        // The child's alarm is the deadline.
        while held() != before {
            thread::sleep(support::MS);
        }
    };
    assert_eq!(in_child(child), 0);
}
