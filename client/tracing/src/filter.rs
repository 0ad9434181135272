//! Which spans and events the layer sees. It turns them on for itself alone, at any level.

use tracing::subscriber::Interest;
use tracing::{Level, Metadata};
use tracing_subscriber::layer::{Context, Filter};

use crate::sqlx;
use crate::tags::TagKeys;

pub struct Relevant(pub TagKeys);

/// Whether a span has a field that can name a command.
pub fn is_database_span(metadata: &Metadata<'_>) -> bool {
    let mut names = metadata.fields().iter().map(|field| field.name());
    names.any(|name| name.starts_with("db."))
}

/// Whether an event is one that `#[instrument(err)]` gives.
fn is_error_event(metadata: &Metadata<'_>) -> bool {
    *metadata.level() == Level::ERROR && metadata.fields().field("error").is_some()
}

impl Relevant {
    fn matches(&self, metadata: &Metadata<'_>) -> bool {
        if !metadata.is_span() {
            return metadata.target() == sqlx::TARGET || is_error_event(metadata);
        }
        let mut fields = metadata.fields().iter();
        fields.any(|field| self.0.place_of(field.name()).is_some()) || is_database_span(metadata)
    }
}

impl<S> Filter<S> for Relevant {
    fn enabled(&self, metadata: &Metadata<'_>, _: &Context<'_, S>) -> bool {
        self.matches(metadata)
    }

    /// Never `always`, which skips [`enabled`](Self::enabled). The registry would then apply a
    /// verdict left over from an unrelated `enabled!` or `log_enabled!`, and hide a span.
    fn callsite_enabled(&self, metadata: &'static Metadata<'static>) -> Interest {
        match self.matches(metadata) {
            true => Interest::sometimes(),
            false => Interest::never(),
        }
    }
}
