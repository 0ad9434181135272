//! Which path gives what, and how much work runs at once.

use std::path::PathBuf;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use hyper::StatusCode;
use hyper::http::request::Parts;
use tokio::sync::Semaphore;

use super::guard::Guard;
use super::metrics::{self, Exporter};
use super::reply::Reply;
use super::{api, page};
use crate::query::Dataset;
use crate::store::dir::Dir;

/// Each holds a whole snapshot in memory.
const QUERIES_AT_ONCE: usize = 2;

pub struct Site {
    /// Resolved for each request, so that a collector that starts later is found.
    dir: Option<PathBuf>,
    guard: Guard,
    exporter: Mutex<Exporter>,
    timeout: Duration,
    queries: Arc<Semaphore>,
    /// Apart, so that no number of open pages delays a scrape.
    scrapes: Arc<Semaphore>,
}

impl Site {
    pub fn new(dir: Option<PathBuf>, guard: Guard, exporter: Exporter, timeout: Duration) -> Self {
        Self {
            dir,
            guard,
            exporter: Mutex::new(exporter),
            timeout,
            queries: Arc::new(Semaphore::new(QUERIES_AT_ONCE)),
            scrapes: Arc::new(Semaphore::new(1)),
        }
    }

    pub async fn answer(self: &Arc<Self>, request: Parts) -> Reply {
        if let Err(refusal) = self.guard.check(&request) {
            return refusal;
        }
        let (path, query) = (request.uri.path(), request.uri.query().unwrap_or(""));
        if let Some(asset) = page::asset(path) {
            return Reply::ok(asset.content_type(), asset.text);
        }
        if path == "/metrics" {
            return self.work(&self.scrapes, Self::scrape).await;
        }
        match api::Request::parse(path, query) {
            Ok(request) => {
                let job = |site: &Self| request.answer(site.dir()).unwrap_or_else(Reply::from);
                self.work(&self.queries, job).await
            }
            Err(refusal) => refusal,
        }
    }

    fn dir(&self) -> Dir {
        Dir::for_reader(self.dir.as_deref())
    }

    fn scrape(&self) -> Reply {
        let dataset = Dataset::whole(&self.dir()).ok();
        let mut exporter = self.exporter.lock().unwrap_or_else(PoisonError::into_inner);
        Reply::ok(metrics::CONTENT_TYPE, exporter.scrape(dataset.as_ref()))
    }

    /// Runs what reads files on a thread. It keeps its turn until it ends, even if its client
    /// has been told that the time is up, so that abandoned work cannot pile up.
    async fn work(
        self: &Arc<Self>,
        turns: &Arc<Semaphore>,
        job: impl FnOnce(&Self) -> Reply + Send + 'static,
    ) -> Reply {
        let site = Arc::clone(self);
        let work = async {
            let turn = Arc::clone(turns).acquire_owned().await;
            tokio::task::spawn_blocking(move || (job(&site), turn).0).await
        };
        match tokio::time::timeout(self.timeout, work).await {
            Ok(Ok(reply)) => reply,
            Ok(Err(panic)) => Reply::error(StatusCode::INTERNAL_SERVER_ERROR, panic),
            Err(_) => Reply::error(
                StatusCode::SERVICE_UNAVAILABLE,
                "the answer took too long: ask for a shorter period, or raise --timeout",
            ),
        }
    }
}
