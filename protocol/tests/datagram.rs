//! The datagram format. The golden files were written from docs/reference/datagram.md by a program
//! in another language, and sealed with libsodium.

mod seeded;

use cmdstat_protocol::datagram::{self, Activity, Chunk, Counter, Decoder, Encoder, Error, Event};
use cmdstat_protocol::datagram::{
    ActivityDetails, Definition, Digest, HEADER_LEN, Header, Labels, MAX_LEN, Sample, Text,
    Transfer,
};
use cmdstat_protocol::{Dialect, Key, State, Syntax};
use proptest::collection::vec;
use proptest::prelude::any;
use proptest::{option, proptest};

const PLAIN: &[u8] = include_bytes!("golden/datagram-v1");
const SEALED: &[u8] = include_bytes!("golden/datagram-v1-sealed");
const TAGGED: &[u8] = include_bytes!("golden/datagram-v1-tagged");
const WITH_REFERENCE: &[u8] = include_bytes!("golden/datagram-v2");

const HEADER: Header = Header {
    sender: *b"0123456789abcdef",
    sequence: 7,
    pid: 4242,
    started_ns: 1_893_553_445_000_000_000,
    sent_ns: 1_893_553_446_250_000_000,
    base_ns: 1_893_553_446_000_000_000,
    events: 103,
    dropped: 2,
    goodbye: true,
};
const TRANSFER: Transfer = Transfer { id: 1, len: 19 };
const CHUNK: Chunk = Chunk {
    transfer: TRANSFER,
    offset: 9,
    bytes: b"ROM orders",
};
const ACTIVITY: Activity = Activity {
    backend: 3,
    version: 9,
    labels: 0,
    text: 0,
    state: State::Active,
    closed: false,
    running_ns: 2_000_000_000,
    transaction_ns: Some(3_000_000_000),
    wait: b"Lock:relation",
    aborted: false,
    details: ActivityDetails {
        waiting_ns: 0,
        kind: b"",
        client: b"",
        blocked_by: &[],
    },
};

fn key() -> Key {
    Key::from_bytes(std::array::from_fn(|n| n as u8))
}

fn labels() -> Labels<'static> {
    Labels {
        syntax: Syntax::from(Dialect::Mysql).with_double_quoted_strings(false),
        pid: 77,
        service: b"shop",
        database: b"main",
        user: b"app",
        application: b"",
    }
}

fn texts() -> [Text<'static>; 4] {
    let all = [
        ("SELECT 1", false),
        ("wal_bytes", false),
        ("SELECT ?$1 = '7'", false),
        ("DELETE  F", true),
    ];
    all.map(|(text, cut)| Text {
        bytes: text.as_bytes(),
        cut,
    })
}

fn events(counters: &[[u8; Counter::LEN]]) -> [Event<'_>; 3] {
    let plain = Event {
        end_us: 1500,
        duration_ns: 250_000,
        rows: 1,
        ..Event::default()
    };
    let full = Event {
        text: 2,
        end_us: -5,
        duration_ns: 30_000_000_000,
        nested: true,
        error: Some(b"57014"),
        counters,
        query_id: Some(0xfeed_face_cafe_beef),
        parameters_at: Some(8),
        ..plain
    };
    let long = Event {
        text: 3,
        transfer: Some(TRANSFER),
        ..plain
    };
    [plain, full, long]
}

fn sample(key: Option<&Key>) -> Vec<u8> {
    let mut encoder = Encoder::new(1400);
    encoder.labels(&labels());
    for text in texts() {
        encoder.text(text);
    }
    for event in events(&[Counter::pack(1, 8192)]) {
        encoder.event(&event);
    }
    encoder.activity(&ACTIVITY);
    encoder.chunk(&CHUNK);
    encoder.finish(&HEADER, key).to_vec()
}

fn refusal(datagram: &[u8], keys: &[Key]) -> Option<Error> {
    let mut datagram = datagram.to_vec();
    match datagram::open(&mut datagram, keys) {
        Ok((_, records)) => Decoder::default().decode(records).err(),
        Err(error) => Some(error),
    }
}

#[test]
fn the_encoder_writes_the_golden_bytes() {
    assert_eq!(sample(None), PLAIN);
    assert_eq!(sample(Some(&key())), SEALED);
}

#[test]
fn the_golden_datagrams_are_read_whole() {
    for (golden, keys) in [
        (PLAIN, vec![]),
        (SEALED, vec![Key::from_bytes([9; 32]), key()]),
    ] {
        let (mut bytes, mut decoder) = (golden.to_vec(), Decoder::default());
        let (header, records) = datagram::open(&mut bytes, &keys).unwrap();
        let records = decoder.decode(records).unwrap();
        assert_eq!(header, HEADER);
        assert_eq!(records.labels(0), labels());
        assert_eq!([0, 1, 2, 3].map(|at| records.text(at)), texts());
        assert!(records.events().eq(events(&[Counter::pack(1, 8192)])));
        assert!(records.activity().eq([ACTIVITY]) && records.chunks().eq([CHUNK]));
    }
}

#[test]
fn a_reference_its_definition_and_padding_match_the_golden_bytes() {
    let text = b"SELECT id, total FROM orders WHERE customer_id = $1";
    let (digest, len) = (Digest::of(text), text.len() as u16);
    let pieces = [(0, &text[..30]), (30, &text[30..])].map(|(offset, bytes)| Definition {
        is_outline: false,
        digest,
        len,
        offset,
        bytes,
    });
    let event = Event {
        text: 1,
        parameters: b"$1 = '7'",
        ..events(&[])[0]
    };
    let mut encoder = Encoder::new(512 - Encoder::MIN_PADDING);
    pieces.iter().for_each(|piece| encoder.definition(piece));
    encoder.labels(&labels());
    assert_eq!(
        (encoder.text(texts()[0]), encoder.reference(&digest)),
        (0, 1)
    );
    encoder.event(&event);
    encoder.pad(false);
    assert_eq!(encoder.finish(&HEADER, None), WITH_REFERENCE);

    let (mut bytes, mut decoder) = (WITH_REFERENCE.to_vec(), Decoder::default());
    let records = decoder
        .decode(datagram::open(&mut bytes, &[]).unwrap().1)
        .unwrap();
    assert_eq!([0, 1].map(|at| records.reference(at)), [None, Some(digest)]);
    assert!(records.events().eq([event]) && records.definitions().eq(pieces));

    encoder.restart(512);
    encoder.definition(&pieces[0]);
    assert_eq!(
        encoder.finish(&HEADER, None)[4],
        1,
        "only a reference needs version 2"
    );
}

#[test]
fn tags_a_plan_a_sample_and_blockers_match_the_golden_bytes() {
    let outline = b"Limit\n  Seq Scan on orders";
    let definition = Definition {
        digest: Digest::of(outline),
        len: outline.len() as u16,
        offset: 0,
        bytes: outline,
        is_outline: true,
    };
    let (plain, plan) = (events(&[])[0], Some(definition.digest.plan_id()));
    let events = [
        Event {
            tags: Some(1),
            ..plain
        },
        Event { plan, ..plain },
        Event {
            tags: Some(0),
            plan,
            error: Some(b"57014"),
            ..plain
        },
    ];
    let sample = Sample {
        wait: b"Lock:relation",
        command: Event {
            duration_ns: 100_000_000,
            rows: 0,
            query_id: Some(9),
            plan,
            ..events[0]
        },
    };
    let activity = Activity {
        aborted: true,
        details: ActivityDetails {
            waiting_ns: 1_000_000_000,
            kind: b"autovacuum worker",
            client: b"::1",
            blocked_by: &[7, 70_000].map(u32::to_le_bytes),
        },
        ..ACTIVITY
    };
    let route = [("route", "/cart"), ("action", "show")]
        .map(|(key, value)| (key.as_bytes(), value.as_bytes()));
    let mut encoder = Encoder::new(1400);
    encoder.definition(&definition);
    encoder.labels(&labels());
    encoder.text(texts()[0]);
    assert_eq!(
        (encoder.tags([("job", "mail")]), encoder.tags(route)),
        (0, 1)
    );
    events.iter().for_each(|event| encoder.event(event));
    encoder.sample(&sample);
    encoder.activity(&activity);
    assert_eq!(encoder.finish(&HEADER, None), TAGGED);

    let mut decoder = Decoder::default();
    let records = decoder.decode(&TAGGED[HEADER_LEN..]).unwrap();
    assert!(records.events().eq(events) && records.tags(1).eq(route));
    assert!(records.samples().eq([sample]) && records.activity().eq([activity]));
    assert!(records.definitions().eq([definition]));
}

#[test]
fn malformed_tags_samples_and_blockers_are_refused() {
    let event = |text: u8, rest: &[u8]| [&[text][..], &[0; 15], rest].concat();
    let sample = |text, rest| [&[0][..], &event(text, rest)].concat();
    let activity = |blockers: u8, len: usize| [&[0; 48][..], &[blockers], &vec![0; len]].concat();
    let cases = [
        ("8 tags", 8, 0, vec![0; 16], None),
        ("9 tags", 8, 0, vec![0; 18], Some(Error::Range)),
        (
            "a key with no value",
            8,
            0,
            vec![1, b'k'],
            Some(Error::Length),
        ),
        (
            "a value past the end",
            8,
            0,
            vec![0, 2, b'v'],
            Some(Error::Length),
        ),
        ("an event's tags", 3, 128, event(0, &[2, 1, 0]), None),
        (
            "an event's missing tags",
            3,
            128,
            event(0, &[2, 2, 0]),
            Some(Error::Reference),
        ),
        (
            "half a plan",
            3,
            128,
            event(0, &[4, 1, 2, 3, 4]),
            Some(Error::Length),
        ),
        ("a sample", 9, 0, sample(0, &[]), None),
        (
            "a sample's missing text",
            9,
            0,
            sample(1, &[]),
            Some(Error::Reference),
        ),
        (
            "a sample's missing tags",
            9,
            128,
            sample(0, &[2, 2, 0]),
            Some(Error::Reference),
        ),
        (
            "only a wait",
            9,
            0,
            vec![2, b'I', b'O'],
            Some(Error::Length),
        ),
        ("32 blockers", 4, 8, activity(32, 128), None),
        ("33 blockers", 4, 8, activity(33, 132), Some(Error::Range)),
        ("half a blocker", 4, 8, activity(1, 2), Some(Error::Length)),
    ];
    for (name, kind, flags, body, expected) in cases {
        let frame = [kind, flags, body.len() as u8, 0];
        let bytes = [&TAGGED[HEADER_LEN..], &frame, &body].concat();
        assert_eq!(Decoder::default().decode(&bytes).err(), expected, "{name}");
    }
}

#[test]
fn only_a_whole_command_can_be_a_reference() {
    let counters = [Counter::pack(0, 1)];
    let plain = Event::default();
    let misuses = [
        Event {
            counters: &counters,
            ..plain
        },
        Event {
            parameters_at: Some(1),
            ..plain
        },
        Event {
            transfer: Some(TRANSFER),
            ..plain
        },
    ];
    for misuse in misuses {
        let mut encoder = Encoder::new(1400);
        encoder.labels(&labels());
        encoder.reference(&Digest::default());
        encoder.activity(&ACTIVITY);
        assert!(
            Decoder::default()
                .decode(&encoder.bytes()[HEADER_LEN..])
                .is_ok()
        );
        encoder.event(&misuse);
        assert_eq!(
            refusal(encoder.finish(&HEADER, None), &[]),
            Some(Error::Reference)
        );
    }
}

#[test]
fn a_comment_comes_after_an_events_other_fields_and_only_beside_a_reference() {
    let mut encoder = Encoder::new(MAX_LEN);
    let event = Event {
        labels: encoder.labels(&labels()),
        text: encoder.reference(&Digest::default()),
        parameters: b"$1",
        plan: Some(7),
        comment: b"/*a='b'*/",
        ..Event::default()
    };
    encoder.event(&event);
    let fields = b"\x0d\x02\0$1\x07\0\0\0\0\0\0\0\x09\0/*a='b'*/";
    assert!(encoder.bytes().ends_with(fields));
    let mut decoder = Decoder::default();
    let records = decoder.decode(&encoder.bytes()[HEADER_LEN..]).unwrap();
    assert!(records.events().eq([event]));

    let text = encoder.text(Text::default());
    encoder.event(&Event { text, ..event });
    let datagram = encoder.finish(&HEADER, None);
    assert_eq!(refusal(datagram, &[]), Some(Error::Reference));
}

#[test]
fn a_piece_of_a_definition_is_not_empty_and_lies_within_its_text() {
    for (len, offset, bytes) in [
        (0, 0, ""),
        (5, 2, ""),
        (5, 3, "abc"),
        (u16::MAX, u16::MAX, "a"),
    ] {
        let mut encoder = Encoder::new(1400);
        let (digest, bytes) = (Digest::default(), bytes.as_bytes());
        encoder.definition(&Definition {
            is_outline: false,
            digest,
            len,
            offset,
            bytes,
        });
        assert_eq!(
            refusal(encoder.finish(&HEADER, None), &[]),
            Some(Error::Range)
        );
    }
}

#[test]
fn records_and_fields_of_a_later_version_are_skipped() {
    let unknown_kind = [200, 0xff, 3, 0, 1, 2, 3];
    let longer_event = [&[3, 128, 18, 0][..], &[0; 12], &[5, 0, 0, 0], &[0xa0; 2]].concat();
    let bytes = [&unknown_kind[..], &PLAIN[HEADER_LEN..], &longer_event].concat();
    let mut decoder = Decoder::default();
    let records = decoder.decode(&bytes).unwrap();
    assert_eq!((records.events_len(), records.event(3).rows), (4, 5));
}

#[test]
fn a_datagram_cut_anywhere_or_lengthened_is_refused() {
    for len in 0..PLAIN.len() {
        assert!(refusal(&PLAIN[..len], &[]).is_some(), "{len}");
    }
    assert_eq!(refusal(&[PLAIN, &[0]].concat(), &[]), Some(Error::Length));
    assert_eq!(refusal(b"CMDS\x03", &[]), Some(Error::Version(3)));
    assert_eq!(refusal(b"requests:1|c", &[]), Some(Error::Foreign));
}

#[test]
fn a_reference_to_a_record_that_is_not_there_is_refused() {
    let mut encoder = Encoder::new(1400);
    encoder.labels(&labels());
    encoder.event(&Event::default());
    assert_eq!(
        refusal(encoder.finish(&HEADER, None), &[]),
        Some(Error::Reference)
    );
}

#[test]
fn a_long_text_comes_with_a_short_start_or_not_at_all() {
    let mut encoder = Encoder::new(MAX_LEN);
    encoder.labels(&labels());
    encoder.text(Text {
        bytes: &[b'x'; 1025],
        cut: true,
    });
    encoder.event(&Event {
        transfer: Some(Transfer { id: 1, len: 2000 }),
        ..Event::default()
    });
    assert_eq!(
        refusal(encoder.finish(&HEADER, None), &[]),
        Some(Error::Range)
    );
}

#[test]
fn no_bit_of_a_sealed_datagram_can_be_changed() {
    for bit in 0..SEALED.len() * 8 {
        let mut bytes = SEALED.to_vec();
        bytes[bit / 8] ^= 1 << (bit % 8);
        assert!(refusal(&bytes, &[key()]).is_some(), "{bit}");
    }
    assert_eq!(refusal(PLAIN, &[key()]), Some(Error::Unsealed));
    assert_eq!(refusal(SEALED, &[]), Some(Error::UnknownKey));
}

proptest! {
    #![proptest_config(seeded::config())]

    #[test]
    fn any_event_comes_back_as_it_was_sent(
        (end_us, duration_ns, rows, shifts) in any::<(i64, u64, u64, [u8; 3])>(),
        (nested, query_id, parameters_at, sealed) in any::<(bool, Option<u64>, Option<u32>, bool)>(),
        text in vec(any::<u8>(), 0..=datagram::MAX_HEAD),
        error in option::of(vec(any::<u8>(), 0..=64)),
        parameters in vec(any::<u8>(), 0..3),
        values in vec(any::<u64>(), 0..=16),
        (tagged, plan) in (any::<bool>(), option::of(1..=u64::MAX)),
        transfer in option::of((any::<u32>(), 1..=16_u32 << 20)),
    ) {
        let counters: Vec<_> = values.iter().map(|&value| Counter::pack(0, value)).collect();
        let text = Text { bytes: &text, cut: nested };
        let mut encoder = Encoder::new(MAX_LEN);
        let event = Event {
            tags: tagged.then(|| encoder.tags([("route", "/cart")])),
            plan,
            labels: encoder.labels(&labels()),
            text: encoder.text(text),
            // Shifted, so that both the short and the wide form come up.
            end_us: end_us >> (shifts[0] % 64),
            duration_ns: duration_ns >> (shifts[1] % 64),
            rows: rows >> (shifts[2] % 64),
            nested,
            error: error.as_deref(),
            counters: &counters,
            query_id,
            parameters_at,
            transfer: transfer.map(|(id, len)| Transfer { id, len }),
            parameters: &parameters,
            comment: &[],
        };
        let before = encoder.bytes().len();
        encoder.event(&event);
        let most = Event::MAX_FIXED + event.error.map_or(0, <[u8]>::len) + counters.len() * Counter::LEN + parameters.len();
        assert!(encoder.bytes().len() - before <= most);

        let keys: Vec<_> = sealed.then(key).into_iter().collect();
        let (mut bytes, mut decoder) = (encoder.finish(&HEADER, keys.first()).to_vec(), Decoder::default());
        let records = decoder.decode(datagram::open(&mut bytes, &keys).unwrap().1).unwrap();
        assert!(records.events().eq([event]));
        assert_eq!(records.text(0), text);
    }

    #[test]
    fn plain_events_among_references_are_read_and_checked_as_any_others(
        steps in vec((any::<(bool, bool, i32, u32)>(), 0..20_u8), 1..40),
        spoilt in option::of((any::<usize>(), 0..3_u8)),
    ) {
        let mut encoder = Encoder::new(MAX_LEN);
        let (labels, tags) = (encoder.labels(&labels()), encoder.tags([("route", "/cart")]));
        let (mut digests, mut events) = (Vec::new(), Vec::new());
        for (at, &((is_new, is_tagged, end_us, number), rarity)) in steps.iter().enumerate() {
            if is_new || digests.is_empty() {
                digests.push(Digest::of(&number.to_le_bytes()));
                encoder.reference(&digests[digests.len() - 1]);
            }
            let mut event = Event {
                text: (number as usize % digests.len()) as u16,
                labels,
                end_us: end_us.into(),
                duration_ns: number.into(),
                rows: (!number).into(),
                nested: rarity == 0,
                tags: is_tagged.then_some(tags),
                ..Event::default()
            };
            match spoilt.filter(|(place, _)| place % steps.len() == at) {
                Some((_, 0)) => event.text = digests.len() as u16,
                Some((_, 1)) => event.labels += 1,
                Some(_) => event.tags = Some(tags + 1),
                None => {}
            }
            encoder.event(&event);
            events.push(event);
        }
        let mut decoder = Decoder::default();
        let records = decoder.decode(&encoder.bytes()[HEADER_LEN..]);
        assert_eq!(records.err(), spoilt.map(|_| Error::Reference));
        if let Ok(records) = records {
            assert!(records.events().eq(events.iter().copied()));
            assert_eq!((records.texts_len(), records.references_len()), (digests.len(), digests.len()));
            assert!((0..).zip(digests).all(|(at, digest)| records.reference(at) == Some(digest)));
            // The last two may be too near the end to be taken for plain ones.
            for (at, event) in events.iter().enumerate().rev().skip(2) {
                assert_eq!(records.plain_event(at), Some(*event).filter(|_| !event.nested));
            }
        }
    }

    #[test]
    fn any_sample_comes_back_as_it_was_sent(
        (duration_ns, shift, nested, query_id) in any::<(u64, u8, bool, Option<u64>)>(),
        plan in option::of(1..=u64::MAX),
        wait in vec(any::<u8>(), 0..=64),
        tags in option::of(vec((vec(any::<u8>(), 0..=32), vec(any::<u8>(), 0..=200)), 0..=8)),
    ) {
        let mut encoder = Encoder::new(MAX_LEN);
        let command = Event {
            labels: encoder.labels(&labels()),
            text: encoder.reference(&Digest::default()),
            tags: tags.clone().map(|tags| encoder.tags(tags)),
            duration_ns: duration_ns >> (shift % 64),
            nested,
            query_id,
            plan,
            ..Event::default()
        };
        let (sample, before) = (Sample { wait: &wait, command }, encoder.bytes().len());
        encoder.sample(&sample);
        assert!(encoder.bytes().len() - before <= Sample::MAX_FIXED + wait.len());

        let mut decoder = Decoder::default();
        let records = decoder.decode(&encoder.bytes()[HEADER_LEN..]).unwrap();
        assert!(records.samples().eq([sample]) && records.events_len() == 0);
        if let Some(tags) = tags {
            assert!(records.tags(0).eq(tags.iter().map(|(key, value)| (&key[..], &value[..]))));
        }
    }

    #[test]
    fn a_cut_splits_no_character(text in "\\PC{0,12}", limit in 0..40_usize) {
        assert_eq!(datagram::cut(text.as_bytes(), limit).len(), text.floor_char_boundary(limit));
    }
}
