//! Connections, each limited in size and time.

use std::convert::Infallible;
use std::io;
use std::os::unix::net::UnixStream;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use hyper::Request;
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use signal_hook::consts::{SIGINT, SIGTERM};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::Semaphore;

use super::reply::Reply;

/// Further connections wait in the kernel's queue.
const MAX_CONNECTIONS: u32 = 256;
/// The request line and the headers. Browsers add the cookies of every port on the same host.
const MAX_HEAD_BYTES: usize = 32 << 10;
const MAX_HEAD_TIME: Duration = Duration::from_secs(5);

#[derive(Clone, Copy)]
pub struct Deadlines {
    /// For making an answer. The client has as long again to read it.
    pub answer: Duration,
    /// For the connections that are open at the signal.
    pub shutdown: Duration,
}

/// Gives each request to `answer`, until SIGINT or SIGTERM.
pub fn run<F: Future<Output = Reply> + Send + 'static>(
    listener: std::net::TcpListener,
    deadlines: Deadlines,
    answer: impl Fn(Request<Incoming>) -> F + Send + Sync + 'static,
) -> anyhow::Result<()> {
    let mut runtime = tokio::runtime::Builder::new_current_thread();
    let runtime = runtime.enable_all().build()?;
    let result = runtime.block_on(async {
        listener.set_nonblocking(true)?;
        let listener = TcpListener::from_std(listener)?;
        let places = Arc::new(Semaphore::new(MAX_CONNECTIONS as usize));
        let accepting = accept(
            listener,
            Arc::clone(&places),
            Arc::new(answer),
            deadlines.answer,
        );
        let accepting = tokio::spawn(accepting);
        signalled().await?;
        accepting.abort();
        let all_closed = places.acquire_many(MAX_CONNECTIONS);
        let _ = tokio::time::timeout(deadlines.shutdown, all_closed).await;
        io::Result::Ok(())
    });
    runtime.shutdown_timeout(Duration::from_secs(1));
    result.context("cannot serve")
}

async fn signalled() -> io::Result<()> {
    let (ours, theirs) = UnixStream::pair()?;
    for signal in [SIGINT, SIGTERM] {
        signal_hook::low_level::pipe::register(signal, theirs.try_clone()?)?;
    }
    ours.set_nonblocking(true)?;
    let ours = tokio::net::UnixStream::from_std(ours)?;
    loop {
        ours.readable().await?;
        match ours.try_read(&mut [0]) {
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => {}
            other => return other.map(drop),
        }
    }
}

async fn accept<F: Future<Output = Reply> + Send + 'static>(
    listener: TcpListener,
    places: Arc<Semaphore>,
    answer: Arc<impl Fn(Request<Incoming>) -> F + Send + Sync + 'static>,
    timeout: Duration,
) {
    while let Ok(place) = Arc::clone(&places).acquire_owned().await {
        let Ok((stream, _)) = listener.accept().await else {
            // As a rule there is no descriptor left, until a connection ends.
            tokio::time::sleep(Duration::from_millis(50)).await;
            continue;
        };
        let answer = Arc::clone(&answer);
        tokio::spawn(async move {
            answer_connection(stream, &*answer, timeout).await;
            drop(place);
        });
    }
}

/// One request to a connection, so that one deadline also covers a client that does not read.
async fn answer_connection<F: Future<Output = Reply>>(
    stream: TcpStream,
    answer: &impl Fn(Request<Incoming>) -> F,
    timeout: Duration,
) {
    let head_time = timeout.min(MAX_HEAD_TIME);
    let service =
        service_fn(|request| async { Ok::<_, Infallible>(answer(request).await.into_response()) });
    let mut http = http1::Builder::new();
    http.timer(TokioTimer::new())
        .header_read_timeout(head_time)
        .max_buf_size(MAX_HEAD_BYTES)
        .half_close(true)
        .keep_alive(false);
    let connection = http.serve_connection(TokioIo::new(stream), service);
    // A client that breaks off or breaks the protocol concerns no one else.
    let _ = tokio::time::timeout(head_time + 2 * timeout, connection).await;
}
