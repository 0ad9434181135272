//! What must hold for any input at all. `cargo fuzz` and the seeded property tests both call these.

use std::sync::Arc;

use cmdstat_protocol::Syntax;
use cmdstat_protocol::datagram::{Encoder, HEADER_LEN, Header, Tags};
use cmdstat_protocol::snapshot::{self as public, Envelope};
use twox_hash::XxHash3_64;

use super::aggregate::{Aggregator, Settings, TagKeys};
use super::receive::{Intake, Time};
use super::replay::Replay;
use crate::logs;
use crate::model::{Interner, Limits, LiveTable, Registry};
use crate::normalize::{self, Normalizer};
use crate::store::snapshot::{self, Part, Snapshot};
use crate::sys::clock::MILLISECOND;

const SETTINGS: Settings = Settings {
    limits: Limits {
        groups: 4,
        bytes: 256 << 10,
    },
    keep_literals: true,
    tag_keys: TagKeys([None; _]),
    grouping: normalize::Options {
        fold_suffixes: false,
    },
};

fn read(bytes: &[u8]) -> Option<Snapshot> {
    snapshot::read(bytes, Part::Everything, &mut Interner::default()).ok()
}

/// A collector without its socket, clock and files.
struct Collector {
    intake: Intake,
    table: LiveTable,
    time: Time,
}

impl Collector {
    fn resume(stored: Snapshot) -> Self {
        let registry = Arc::new(Registry::default());
        let aggregator = Aggregator::new(SETTINGS, Arc::clone(&registry), 0);
        let wake = Arc::new(|| ());
        let intake = Intake::new(&stored.status, SETTINGS, aggregator, Vec::new(), None, wake);
        Self {
            intake: intake.expect("a thread can be started"),
            table: LiveTable::resume(stored.groups, SETTINGS.limits, registry),
            time: Time::default(),
        }
    }

    /// Writes a snapshot, which both readers must read alike.
    fn publish(&mut self) -> Snapshot {
        self.intake.sweep(self.time);
        self.table.add(self.intake.end_interval(self.time));
        let mut written = Snapshot::default();
        written.status.backends = self.intake.status(self.time).backends.unwrap_or_default();
        (written.status.ledger, written.groups) =
            (self.intake.ledger(), self.table.groups().clone());
        assert!(written.groups.list.len() <= SETTINGS.limits.groups);
        let (bytes, mut again) = (written.to_bytes(), Vec::new());
        (public::Snapshot::from_bytes(&bytes).expect("it was just written")).encode(&mut again);
        // The public reader passes over parts, waits and outlines, and must have all the rest.
        let [ours, public] = [bytes, again].map(|bytes| read(&bytes).expect("it was just written"));
        let sums = |read: &Snapshot| {
            let called = read
                .groups
                .list
                .iter()
                .filter(|group| group.stats.calls > 0);
            Vec::from_iter(
                called.map(|group| (group.labels_key(), group.stats.calls, group.stats.total_ns)),
            )
        };
        assert!(ours.status == public.status && sums(&ours) == sums(&public));
        ours
    }

    fn check_ledger(&mut self) {
        let Snapshot { status, groups } = self.publish();
        assert_eq!(groups.totals().calls, status.ledger.total.counted);
        assert!(status.ledger.total.counted <= status.ledger.total.sent);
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
            4 => collector.check_ledger(),
            8 if sender == 0 => collector = Collector::resume(collector.publish()),
            12 if sender == 0 => {
                collector.intake.reset(*time);
                collector.table.clear();
            }
            _ => {}
        }
    }
    collector.intake.finish();
    collector.check_ledger();
}

/// `input` is a snapshot file. It is read as it is, and again with its envelope put right.
pub fn snapshot(input: &[u8]) {
    let _ = (read(input), public::Snapshot::from_bytes(input));
    let body = input.get(Envelope::LEN..).unwrap_or_default();
    let file = [&Envelope::of(body).to_bytes(), body].concat();
    let calls = public::Snapshot::from_bytes(&file)
        .ok()
        .map(|found| found.calls());
    let Some(stored) = read(&file) else {
        return;
    };
    let mut sum = stored.groups.other[0].clone();
    for stats in stored.groups.list.iter().map(|group| &group.stats) {
        sum.merge(stats);
        let figures = [
            stats.mean_ns(),
            stats.stddev_ns(),
            stats.percentile_ns(99.0),
        ];
        assert!(
            figures
                .iter()
                .all(|figure| figure.is_finite() && *figure >= 0.0)
        );
    }
    let (mut resumed, mut before) = (
        Collector::resume(stored.clone()).publish().groups,
        stored.groups,
    );
    resumed.flatten();
    before.flatten();
    resumed.since(&before);
    assert!(calls.is_none_or(|calls| calls == resumed.totals().calls));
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
    let mut shaper = normalize::Shaper::default();
    shaper.learn_start(raw);
    let pieces = shaper
        .likely_shape(shaper.expect(raw))
        .map(|(pieces, _)| pieces.concat());
    assert_eq!(pieces.as_deref(), shaper.shape(raw));
    if let Some(shape) = shaper.shape(raw)
        && normalizer.shape_is_sound(shape, syntax)
    {
        assert_eq!(normalizer.normalize(shape, syntax).fingerprint, fingerprint);
    }
    let (keys, mut bytes) = (SETTINGS.tag_keys, Vec::new());
    keys.write_comments(
        raw,
        syntax,
        normalizer.normalize(raw, syntax).tagged,
        &mut bytes,
    );
    let mut tags = Tags(&bytes);
    assert!(tags.by_ref().count() <= 5 && tags.0.is_empty());
}

/// `input` is the size of the pieces in which a log comes, a byte of options, and the log.
pub fn log(input: &[u8]) {
    let &[piece, options, ref log @ ..] = input else {
        return;
    };
    let prefix = ["%m [%p] %q%u@%d ", "%t:%r:%-8u@%d:[%p]:%a %e"].get(usize::from(options % 8));
    let mut options = logs::Options {
        calendar: logs::Calendar::new(Some(jiff::tz::TimeZone::UTC), None),
        prefix: prefix.and_then(|prefix| prefix.parse().ok()),
        ..logs::Options::default()
    };
    options.calendar.written_ns = 1_900_000_000_000 * MILLISECOND;
    let calls = |piece: usize| {
        let (mut parser, mut replay) = (
            logs::Parser::new(options.clone()),
            Replay::new(SETTINGS, None),
        );
        (log.chunks(piece))
            .for_each(|bytes| parser.read(bytes, &mut replay).expect("the zone is given"));
        let counted_until = parser.finish(&mut replay).expect("the zone is given");
        let (_, table) = replay.finish().expect("nothing is stored");
        assert!(counted_until <= log.len() as u64 + 1);
        assert_eq!(table.groups().totals().calls, parser.summary.calls);
        parser.summary.account()
    };
    assert_eq!(calls(1 + usize::from(piece)), calls(usize::MAX));
}
