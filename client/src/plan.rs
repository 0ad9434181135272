//! The plan by which a command ran.

use std::sync::Arc;

use cmdstat_protocol::datagram::{Digest, cut};

use crate::text_key::{Secret, TextKey};

const MAX_OUTLINE: usize = 16 << 10;

/// The plan by which a command ran, for [`Event::plan`](crate::Event::plan). Make it once and
/// keep it: its outline is hashed here, and a clone is cheap.
///
/// ```
/// # use std::time::Duration;
/// # use cmdstat_client::{Client, Event, Labels, Plan};
/// # let backend = Client::disabled().backend(Labels::new());
/// let plan = Plan::new("Limit\n  Index Scan using orders_pkey on orders");
/// let event = Event::new("SELECT * FROM orders LIMIT 1", Duration::from_micros(90));
/// backend.record(event.plan(&plan));
/// ```
#[derive(Clone, Debug)]
pub struct Plan {
    pub(crate) outline: Arc<[u8]>,
    pub(crate) digest: Digest,
    pub(crate) key: TextKey,
}

impl Plan {
    /// The outline has a line for each node, indented by two spaces for each level. Equal outlines
    /// are one plan, and an empty one is none. One over 16 KiB is cut at the end of a line.
    ///
    /// An outline is stored as it is, so it must hold no literals.
    pub fn new(outline: impl AsRef<[u8]>) -> Self {
        let outline = cut_at_line(outline.as_ref());
        let digest = Digest::of(outline);
        // Inverted, so that no command has this key.
        let key = TextKey(Secret::new().key(&digest.0).0.map(|half| !half));
        Self {
            outline: outline.into(),
            digest,
            key,
        }
    }
}

fn cut_at_line(outline: &[u8]) -> &[u8] {
    let Some(start) = outline.get(..=MAX_OUTLINE) else {
        return outline;
    };
    match start.iter().rposition(|&byte| byte == b'\n') {
        Some(end @ 1..) => &outline[..end],
        _ => cut(outline, MAX_OUTLINE),
    }
}
