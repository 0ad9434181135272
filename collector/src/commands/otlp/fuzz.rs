//! What must hold for any request at all. `cargo fuzz` and a seeded property test both call this.

use std::time::{Duration, Instant};

use super::decode::{self, Encoding};
use super::join::Join;

const MAX_BYTES: usize = 1 << 20;

/// `input` is a body. It is read in both encodings, after decompression if it is gzip.
/// Returns the number of events.
pub fn otlp(input: &[u8]) -> u64 {
    let body = decode::gunzip(input, MAX_BYTES).unwrap_or(input.into());
    assert!(body.len() <= MAX_BYTES.max(input.len()));
    let decoded = [Encoding::Protobuf, Encoding::Json].map(|encoding| encoding.decode(&body));
    let (now, mut spans) = (Instant::now(), 0);
    let mut join = Join::new(Duration::from_secs(1), 2048, now);
    for span in decoded
        .into_iter()
        .flatten()
        .flat_map(|export| export.spans)
    {
        // One at a time, so that statements have to wait.
        join.add(vec![span], now);
        spans += 1;
    }
    join.finish();

    let (counts, events) = (
        join.counts,
        std::iter::from_fn(|| join.ready.pop()).count() as u64,
    );
    assert_eq!(events, counts.statements + counts.requests);
    assert_eq!((events + counts.skipped, join.ready.bytes()), (spans, 0));
    events
}
