//! A shop whose cart looks up its products one by one. It finds PostgreSQL through `PGHOST` and the
//! like, needs the tables of `tables.sql`, and listens on the address in its first argument.

use std::error::Error;

use axum::Router;
use axum::extract::{Path, State};
use axum::http::StatusCode;
use axum::routing::{get, post};
use cmdstat_tracing::{Client, Labels, RequestLayer};
use sqlx::PgPool;
use sqlx::postgres::PgConnectOptions;
use tracing::Span;
use tracing_subscriber::filter::LevelFilter;
use tracing_subscriber::prelude::*;

#[tokio::main]
async fn main() -> Result<(), Box<dyn Error>> {
    let client = Client::builder().build()?;
    let _guard = client.close_on_drop();
    let labels = Labels::new().service("shop");
    tracing_subscriber::registry()
        .with(cmdstat_tracing::layer(&client, labels.clone()))
        .with(tracing_subscriber::fmt::layer().with_filter(LevelFilter::INFO))
        .init();

    let pool = PgPool::connect_with(PgConnectOptions::new()).await?;
    let products = count_products(&pool).await?;

    let app = Router::new()
        .route("/carts/{id}", get(cart))
        .route("/products/{id}", post(add_product))
        .layer(RequestLayer::new(&client, labels));

    let address = std::env::args().nth(1).unwrap_or("127.0.0.1:3000".into());
    let listener = tokio::net::TcpListener::bind(address).await?;
    tracing::info!("serving {products} products on {}", listener.local_addr()?);
    let interrupted = async { drop(tokio::signal::ctrl_c().await) };
    let server = axum::serve(listener, app.with_state(pool));
    Ok(server.with_graceful_shutdown(interrupted).await?)
}

#[tracing::instrument(skip_all, fields(job = "stocktaking"))]
async fn count_products(pool: &PgPool) -> sqlx::Result<i64> {
    let count = sqlx::query_scalar("SELECT count(*) FROM products");
    count.fetch_one(pool).await
}

async fn cart(State(pool): State<PgPool>, Path(id): Path<i32>) -> Result<String, StatusCode> {
    let items = sqlx::query_scalar("SELECT product FROM cart_items WHERE cart = $1");
    let products: Vec<i32> = items.bind(id).fetch_all(&pool).await.map_err(failed)?;
    let mut names: Vec<String> = Vec::new();
    for product in products {
        let name = sqlx::query_scalar("SELECT name FROM products WHERE id = $1");
        names.push(name.bind(product).fetch_one(&pool).await.map_err(failed)?);
    }
    Ok(names.join(", "))
}

async fn add_product(State(pool): State<PgPool>, Path(id): Path<i32>) -> Result<(), StatusCode> {
    insert_product(&pool, id).await.map_err(failed)
}

const INSERT: &str = "INSERT INTO products VALUES ($1, $2)";

#[tracing::instrument(skip_all, fields(db.query.text = INSERT, error.type))]
async fn insert_product(pool: &PgPool, id: i32) -> sqlx::Result<()> {
    let result = sqlx::query(INSERT)
        .bind(id)
        .bind("secret")
        .execute(pool)
        .await;
    if let Err(sqlx::Error::Database(error)) = &result {
        Span::current().record("error.type", error.code().as_deref());
    }
    result.map(drop)
}

fn failed(error: sqlx::Error) -> StatusCode {
    tracing::warn!("{error}");
    StatusCode::INTERNAL_SERVER_ERROR
}
