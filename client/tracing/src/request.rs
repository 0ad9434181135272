//! The tower layer that reports axum's requests.

use std::pin::Pin;
use std::task::{Context, Poll, ready};

use axum::extract::MatchedPath;
use axum::http::{Request, Response};
use cmdstat_client::{BackendPool, Client, Dialect, Labels, OwnedTimer};
use cmdstat_protocol::semconv::{UNMATCHED, known_method};
use pin_project_lite::pin_project;
use tracing::Instrument;
use tracing::instrument::Instrumented;

/// Reports each request as `METHOD /route`, and runs it in a span whose `route` the
/// [`layer`](crate::layer()) gives to its statements. A status of 500 or more is an error.
///
/// Add it with `Router::layer`, after the routes: only there is the matched route known.
///
/// ```
/// use axum::{Router, routing::get};
/// use cmdstat_tracing::{Client, Labels, RequestLayer};
///
/// # let client = Client::disabled();
/// let app: Router = Router::new()
///     .route("/carts/{id}", get(async || "empty"))
///     .layer(RequestLayer::new(&client, Labels::new().service("shop")));
/// ```
#[derive(Clone, Debug)]
pub struct RequestLayer(BackendPool);

impl RequestLayer {
    /// The requests get these labels, with the dialect `http` and with no database or user.
    pub fn new(client: &Client, labels: Labels) -> Self {
        Self(client.backend_pool(labels.dialect(Dialect::Http).database("").user("")))
    }
}

impl<S> tower_layer::Layer<S> for RequestLayer {
    type Service = RequestService<S>;

    fn layer(&self, inner: S) -> RequestService<S> {
        let pool = self.0.clone();
        RequestService { inner, pool }
    }
}

/// The service that a [`RequestLayer`] makes.
#[derive(Clone, Debug)]
pub struct RequestService<S> {
    inner: S,
    pool: BackendPool,
}

impl<S, RequestBody, ResponseBody> tower_service::Service<Request<RequestBody>>
    for RequestService<S>
where
    S: tower_service::Service<Request<RequestBody>, Response = Response<ResponseBody>>,
{
    type Response = S::Response;
    type Error = S::Error;
    type Future = RequestFuture<S::Future>;

    fn poll_ready(&mut self, context: &mut Context<'_>) -> Poll<Result<(), S::Error>> {
        self.inner.poll_ready(context)
    }

    fn call(&mut self, request: Request<RequestBody>) -> Self::Future {
        let route = request.extensions().get().map(MatchedPath::as_str);
        let route = route.unwrap_or(UNMATCHED);
        let text = [known_method(request.method().as_str()), route].join(" ");
        let timer = self.pool.start_tagged(&text, &[("route", route)]);
        let span = tracing::info_span!("request", route);
        RequestFuture {
            inner: span.in_scope(|| self.inner.call(request)).instrument(span),
            timer: Some(timer),
        }
    }
}

pin_project! {
    /// The response of a [`RequestService`]. If it is dropped before it is ready, as when the client
    /// goes away, the request counts as failed with `abandoned`.
    #[derive(Debug)]
    pub struct RequestFuture<F> {
        #[pin]
        inner: Instrumented<F>,
        timer: Option<OwnedTimer>,
    }
}

impl<F, Body, Error> Future for RequestFuture<F>
where
    F: Future<Output = Result<Response<Body>, Error>>,
{
    type Output = F::Output;

    fn poll(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<F::Output> {
        let this = self.project();
        let result = ready!(this.inner.poll(context));
        if let Some(timer) = this.timer.take() {
            let status = result.as_ref().map(Response::status).ok();
            match status {
                Some(status) if status.is_server_error() => timer.fail(status.as_str()),
                Some(_) => timer.finish(0),
                None => timer.fail("error"),
            }
        }
        Poll::Ready(result)
    }
}
