//! The `tracing` layer.
//!
//! A database span is one statement. If sqlx's events or other database spans come inside it, those
//! are the statements instead, so that none counts twice.

use std::collections::HashMap;
use std::sync::RwLock;
use std::time::Instant;

use cmdstat_client::{BackendPool, Client, Event, Labels, OwnedTimer, Syntax};
use cmdstat_protocol::semconv::{Attributes, Field, Key};
use tracing::field::Visit;
use tracing::{Subscriber, span};
use tracing_subscriber::Layer;
use tracing_subscriber::layer::Context;
use tracing_subscriber::registry::{LookupSpan, SpanRef};

use crate::fields::{Texts, Value};
use crate::filter::{Relevant, is_database_span};
use crate::sqlx::{self, Query};
use crate::tags::{self, SpanTags, TagKeys, Tags};

/// The most sets of labels that are kept ready. Beyond that they are all made anew.
const MAX_POOLS: usize = 256;
/// What a running statement is said to wait for. The application cannot see what its server does.
const WAIT: &str = "Database";

/// A layer that reports sqlx's statements, and spans with OpenTelemetry's `db.*` fields.
///
/// A span's system, database and user replace those of `labels`. sqlx's events name none, so give
/// the [dialect](Labels::dialect) unless it is PostgreSQL's. The fields `route` (or `http.route`),
/// `controller`, `action` and `job` of the enclosing spans become tags.
///
/// The layer has its own filter. Put yours on the other layers, with `with_filter`: a filter on the
/// whole subscriber hides sqlx's events, which are at `DEBUG`. Add one such layer to a subscriber.
///
/// # Panics
///
/// When it is added to a subscriber that takes no per-layer filters, such as `fmt().finish()`.
/// Start from `tracing_subscriber::registry()`.
pub fn layer<S>(client: &Client, labels: Labels) -> impl Layer<S> + use<S>
where
    S: Subscriber + for<'a> LookupSpan<'a>,
{
    layer_with_tag_keys(client, labels, &[])
}

/// Like [`layer`], with up to four more fields that become tags. The collector needs `--tag-key`
/// for each.
pub fn layer_with_tag_keys<S>(
    client: &Client,
    labels: Labels,
    keys: &[&'static str],
) -> impl Layer<S> + use<S>
where
    S: Subscriber + for<'a> LookupSpan<'a>,
{
    let keys = TagKeys::with(keys);
    let layer = StatementLayer {
        client: client.clone(),
        pool: client.backend_pool(labels.clone()),
        other_pools: RwLock::default(),
        labels,
        keys: keys.clone(),
    };
    layer.with_filter(Relevant(keys))
}

struct StatementLayer {
    client: Client,
    labels: Labels,
    pool: BackendPool,
    /// For the spans that have labels of their own.
    other_pools: RwLock<HashMap<Labels, BackendPool>>,
    keys: TagKeys,
}

/// What the layer keeps in a span with `db.*` fields.
struct DatabaseSpan {
    attributes: Attributes<'static>,
    started: Instant,
    /// Shows the statement in the activity view, and has it sampled. It reports no event, since
    /// the labels may change until the span closes.
    running: Option<Running>,
    has_failed: bool,
    /// The statements are those inside it.
    is_wrapper: bool,
    /// The last of sqlx's statements in it, which is the one that an error belongs to.
    last_query: Option<(Query, Tags)>,
}

struct Running(Option<OwnedTimer>);

impl Drop for Running {
    fn drop(&mut self) {
        if let Some(timer) = self.0.take() {
            timer.stop_with(|_, _| {});
        }
    }
}

/// The fields of a database span that one call records.
#[derive(Default)]
struct Recorded {
    attributes: Vec<(Key, String)>,
    has_failed: bool,
}

impl Recorded {
    fn read(record: impl FnOnce(&mut dyn Visit)) -> Self {
        let mut recorded = Self::default();
        record(&mut Texts {
            select: |name: &str| match name {
                "otel.status_code" => Some(None),
                _ => Key::parse(name.as_bytes()).map(Some),
            },
            take: |key: Option<Key>, value: Value<'_>| match key {
                Some(key) => recorded.attributes.push((key, value.to_text())),
                None => recorded.has_failed = value.to_text().eq_ignore_ascii_case("error"),
            },
        });
        recorded
    }
}

impl DatabaseSpan {
    fn new() -> Self {
        Self {
            attributes: Attributes::default(),
            started: Instant::now(),
            running: None,
            has_failed: false,
            is_wrapper: false,
            last_query: None,
        }
    }

    fn error(&self) -> Option<&str> {
        let has_failed = self.has_failed || self.attributes.names_error();
        has_failed.then(|| self.attributes.error_code(None))
    }
}

impl StatementLayer {
    /// The pool for a span's labels. It waits for no other thread.
    fn pool_for(&self, attributes: &Attributes<'_>, syntax: Option<Syntax>) -> BackendPool {
        let mut labels = self.labels.clone();
        if let Some(syntax) = syntax {
            labels = labels.dialect(syntax);
        }
        if let name @ [_, ..] = attributes.get(Field::Database).as_bytes() {
            labels = labels.database(name);
        }
        if let name @ [_, ..] = attributes.get(Field::User).as_bytes() {
            labels = labels.user(name);
        }
        let pools = self.other_pools.try_read().ok();
        if let Some(pool) = pools.and_then(|pools| pools.get(&labels).cloned()) {
            return pool;
        }
        let pool = self.client.backend_pool(labels.clone());
        if let Ok(mut pools) = self.other_pools.try_write() {
            if pools.len() >= MAX_POOLS {
                pools.clear();
            }
            pools.insert(labels, pool.clone());
        }
        pool
    }

    fn report(&self, pool: &BackendPool, event: Event<'_>, error: Option<&str>, tags: &Tags) {
        self.keys.with_pairs(tags, |pairs| {
            let event = event.tags(pairs);
            pool.record(error.map_or(event, |code| event.error(code)));
        });
    }

    /// Takes the fields of a new span, or those that are recorded later. The application's `Debug`
    /// runs in `record`, and may use `tracing` itself, so no span's extensions are locked then.
    fn take_fields<S>(&self, span: &SpanRef<'_, S>, record: impl Fn(&mut dyn Visit))
    where
        S: for<'a> LookupSpan<'a>,
    {
        let mut own_tags = self.keys.read(&record);
        if !own_tags.is_empty() {
            let mut extensions = span.extensions_mut();
            if let Some(SpanTags(earlier)) = extensions.remove() {
                own_tags.fill_from(&earlier);
            }
            extensions.insert(SpanTags(own_tags));
        }
        if !is_database_span(span.metadata()) {
            return;
        }
        let (recorded, tags) = (Recorded::read(&record), tags::in_scope(Some(span.scope())));
        let mut extensions = span.extensions_mut();
        let mut state = extensions.remove().unwrap_or_else(DatabaseSpan::new);
        state.has_failed |= recorded.has_failed;
        for (key, value) in recorded.attributes {
            if matches!(key.field, Field::System | Field::Text) {
                state.running = None;
            }
            state.attributes.set(key, value.into());
        }
        if state.running.is_none()
            && !state.is_wrapper
            && let Some(statement) = state.attributes.statement()
        {
            let pool = self.pool_for(&state.attributes, statement.syntax);
            let start = |pairs: &[(&str, &str)]| pool.start_tagged(&*statement.text, pairs);
            let timer = self.keys.with_pairs(&tags, start);
            timer.set_wait(WAIT);
            state.running = Some(Running(Some(timer)));
        }
        extensions.insert(state);
    }

    fn on_query<S>(&self, event: &tracing::Event<'_>, context: &Context<'_, S>)
    where
        S: Subscriber + for<'a> LookupSpan<'a>,
    {
        let Some(query) = Query::of(event) else {
            return self.client.count_dropped(1);
        };
        let tags = tags::in_scope(context.event_scope(event));
        let mut around = context.event_scope(event).into_iter().flatten();
        if let Some(span) = around.find(|span| is_database_span(span.metadata()))
            && let Some(state) = span.extensions_mut().get_mut::<DatabaseSpan>()
        {
            // Only a span that names a command ends soon, and has an error to wait for.
            let due = match state.attributes.statement() {
                Some(_) => state.last_query.replace((query, tags)),
                None => Some((query, tags)),
            };
            state.is_wrapper = true;
            if let Some((query, tags)) = due {
                let pool = self.pool_for(&state.attributes, state.attributes.sql_syntax());
                self.report(&pool, query.event(), None, &tags);
            }
        } else {
            self.report(&self.pool, query.event(), None, &tags);
        }
    }
}

impl<S: Subscriber + for<'a> LookupSpan<'a>> Layer<S> for StatementLayer {
    fn on_new_span(&self, fields: &span::Attributes<'_>, id: &span::Id, context: Context<'_, S>) {
        if let Some(span) = context.span(id) {
            self.take_fields(&span, |visitor| fields.record(visitor));
        }
    }

    fn on_record(&self, id: &span::Id, fields: &span::Record<'_>, context: Context<'_, S>) {
        if let Some(span) = context.span(id) {
            self.take_fields(&span, |visitor| fields.record(visitor));
        }
    }

    fn on_event(&self, event: &tracing::Event<'_>, context: Context<'_, S>) {
        if event.metadata().target() == sqlx::TARGET {
            self.on_query(event, &context);
        } else if let Some(span) = context.event_span(event)
            && let Some(state) = span.extensions_mut().get_mut::<DatabaseSpan>()
        {
            // The filter lets no other events through than errors.
            state.has_failed = true;
        }
    }

    fn on_close(&self, id: span::Id, context: Context<'_, S>) {
        let Some(span) = context
            .span(&id)
            .filter(|span| is_database_span(span.metadata()))
        else {
            return;
        };
        let Some(state) = span.extensions_mut().remove::<DatabaseSpan>() else {
            return;
        };
        let error = (state.error()).or(std::thread::panicking().then_some("panic"));
        if let Some((query, tags)) = &state.last_query {
            let pool = self.pool_for(&state.attributes, state.attributes.sql_syntax());
            self.report(&pool, query.event(), error, tags);
        } else if !state.is_wrapper {
            let Some(statement) = state.attributes.statement() else {
                return;
            };
            let (pool, rows) = (
                self.pool_for(&state.attributes, statement.syntax),
                state.attributes.rows(),
            );
            let tags = tags::in_scope(Some(span.scope()));
            let event = Event::new(&*statement.text, state.started.elapsed()).rows(rows);
            self.report(&pool, event, error, &tags);
        }
        if let Some(outer) = span
            .scope()
            .skip(1)
            .find(|span| is_database_span(span.metadata()))
            && let Some(outer) = outer.extensions_mut().get_mut::<DatabaseSpan>()
        {
            (outer.is_wrapper, outer.running) = (true, None);
        }
    }
}
