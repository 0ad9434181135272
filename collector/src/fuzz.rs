//! What must hold for any input at all. `cargo fuzz` and the seeded property tests both call these.

use std::sync::Arc;

use cmdstat_protocol::Syntax;
use cmdstat_protocol::datagram::{Encoder, HEADER_LEN, Header};
use cmdstat_protocol::snapshot::{self, Snapshot};
use twox_hash::XxHash3_64;

use crate::aggregate::{Delta, Settings, Table, Texts};
use crate::normalize::{self, Normalizer};
use crate::receive::{Intake, Time};
use crate::sys::clock::MILLISECOND;

const SETTINGS: Settings = Settings {
    max_commands: 4,
    max_bytes: 256 << 10,
    keep_literals: true,
    grouping: normalize::Options {
        fold_suffixes: false,
    },
};

/// A collector without its socket, clock and files.
struct Collector {
    intake: Intake,
    table: Table,
    time: Time,
}

impl Collector {
    fn resume(stored: Snapshot) -> Self {
        let texts = Arc::new(Texts::default());
        let intake = Intake::new(
            &stored,
            SETTINGS,
            Arc::clone(&texts),
            Vec::new(),
            Arc::new(|| ()),
        );
        Self {
            intake: intake.expect("a thread can be started"),
            table: Table::resume(stored, SETTINGS, texts),
            time: Time::default(),
        }
    }

    fn publish(&mut self) -> &Snapshot {
        self.intake.sweep(self.time);
        let (mut delta, interval) = self.intake.interval(Delta::default(), self.time);
        self.table.merge(&mut delta, self.time.now.monotonic, None);
        let snapshot = &mut self.table.snapshot;
        snapshot.ledger = self.intake.ledger();
        snapshot.backends = interval.backends.unwrap_or_default();
        assert!(snapshot.groups.len() <= SETTINGS.max_commands);
        assert!(
            snapshot.ledger.total.counted <= snapshot.ledger.total.sent
                || snapshot.collector.serial > 0
        );
        let mut bytes = Vec::new();
        snapshot.encode(&mut bytes);
        assert_eq!(Snapshot::from_bytes(&bytes).ok().as_ref(), Some(&*snapshot));
        snapshot
    }
}

/// `input` is a series of datagrams, each behind five bytes: what to do, its sender, its sequence
/// number and its length. Most get a good header, so that their records are reached.
pub fn datagrams(mut input: &[u8]) {
    let mut collector = Collector::resume(Snapshot::default());
    while let Some((&[action, sender, sequence, low, high], rest)) = input.split_first_chunk() {
        let bytes;
        (bytes, input) = rest.split_at(rest.len().min(u16::from_le_bytes([low, high]).into()));
        let mut datagram = bytes.to_vec();
        if action & 1 == 0 {
            let header = Header {
                sender: [sender; 16],
                sequence: u64::from(sequence) << (sender % 8),
                events: 4000 * (u64::from(sequence) + 1),
                goodbye: action & 2 != 0,
                ..Header::default()
            };
            let mut head = Encoder::new(0).finish(&header, None).to_vec();
            head[6..8].copy_from_slice(&(bytes.len() as u16).to_le_bytes());
            datagram = [&head[..HEADER_LEN], bytes].concat();
        }
        let time = &mut collector.time;
        time.awake += u64::from(action >> 4).pow(3) * 10 * MILLISECOND;
        time.now.monotonic = time.awake;
        let _ = collector.intake.datagram(&mut datagram, || None, *time);
        match action & 12 {
            4 => {
                let snapshot = collector.publish();
                assert_eq!(snapshot.calls(), snapshot.ledger.total.counted);
            }
            8 if sender == 0 => collector = Collector::resume(collector.publish().clone()),
            12 if sender == 0 => {
                collector.intake.reset(*time);
                collector.table.clear();
            }
            _ => {}
        }
    }
    collector.intake.finish();
    let snapshot = collector.publish();
    assert_eq!(snapshot.calls(), snapshot.ledger.total.counted);
}

/// `input` is a snapshot file. It is read as it is, and again with its envelope put right.
pub fn snapshot(input: &[u8]) {
    let _ = Snapshot::from_bytes(input);
    let body = input.get(24..).unwrap_or_default();
    let (version, len) = (
        snapshot::VERSION.to_le_bytes(),
        (body.len() as u32).to_le_bytes(),
    );
    let checksum = XxHash3_64::oneshot(body).to_le_bytes();
    let file = [b"CMDSTAT\0", &version[..], &len, &checksum, body].concat();
    let Ok(mut stored) = Snapshot::from_bytes(&file) else {
        return;
    };
    let mut sum = stored.other.clone();
    for stats in stored.groups.iter().map(|group| &group.stats) {
        sum.merge(stats);
        let figures = [
            stats.mean_ns(),
            stats.stddev_ns(),
            stats.percentile_ns(99.0),
        ];
        assert!(figures.iter().all(|it| it.is_finite() && *it >= 0.0));
    }
    let calls = stored.calls();
    // Marks it as one whose ledger may be unbalanced from the start.
    stored.collector.serial = 1;
    assert_eq!(Collector::resume(stored).publish().calls(), calls);
}

/// `input` is a dialect, a byte of options, and a command.
pub fn normalizer(input: &[u8]) {
    let &[dialect, options, ref raw @ ..] = input else {
        return;
    };
    let syntax = Syntax::from_bytes([dialect % 7, options & 3]);
    let mut normalizer = Normalizer::new(normalize::Options {
        fold_suffixes: options & 4 != 0,
    });
    let whole = normalizer.normalize(raw, syntax);
    let (fingerprint, text) = (whole.fingerprint, whole.text());
    assert!(text.len() <= normalize::MAX_TEXT && !text.contains('\0'));
    assert!(whole.cut || fingerprint == XxHash3_64::oneshot(text.as_bytes()));
    assert_ne!(
        normalizer.normalize_start(raw, syntax).fingerprint,
        fingerprint
    );
    // Nothing of one command is left over for the next.
    assert_eq!(normalizer.normalize(raw, syntax).fingerprint, fingerprint);
    if let Some(shape) = normalize::Shaper::default().shape(raw)
        && normalizer.shape_is_sound(shape, syntax)
    {
        assert_eq!(normalizer.normalize(shape, syntax).fingerprint, fingerprint);
    }
    let tags = normalize::tags(raw, syntax);
    assert!(
        [tags.route, tags.controller, tags.traceparent]
            .iter()
            .all(|it| it.len() <= 256)
    );
}
