//! The servers crate against real servers.

mod child_lab;
mod clean_up;
mod delay;
mod faults;
mod scratch;
mod start;
mod theirs;

use std::time::{Duration, Instant};

use locklab_servers::{Choice, Servers};
use redis::{Client, FromRedisValue, RedisResult};
use sqlx::postgres::PgConnectOptions;
use sqlx::{AssertSqlSafe, ConnectOptions, Executor, Row};
use tokio::sync::OnceCell;

/// For tests that break nothing.
async fn shared() -> &'static Servers {
    static SERVERS: OnceCell<Servers> = OnceCell::const_new();
    SERVERS.get_or_init(|| async { Servers::start(&Choice::default(), 5).await.unwrap() }).await
}

/// The shared servers, as a user would pass them on from `locklab up`.
async fn shared_as_theirs() -> Choice {
    let lines = shared().await.how_to_connect();
    let words: Vec<&str> = lines.split_whitespace().collect();
    let values = |option| {
        words.windows(2).filter(move |pair| pair[0] == option).map(|pair| pair[1].to_owned())
    };
    Choice {
        postgres_url: values("--postgres-url").next(),
        redis_urls: values("--redis-url").collect(),
    }
}

async fn execute(options: &PgConnectOptions, sql: impl Into<String>) {
    options.connect().await.unwrap().execute(AssertSqlSafe(sql.into())).await.unwrap();
}

/// The first cell of the result, as text.
async fn ask(options: &PgConnectOptions, sql: impl Into<String>) -> String {
    let mut connection = options.connect().await.unwrap();
    connection.fetch_one(AssertSqlSafe(sql.into())).await.unwrap().get_unchecked(0)
}

fn redis<T: FromRedisValue>(client: &Client, command: &str) -> RedisResult<T> {
    let words: Vec<&str> = command.split(' ').collect();
    redis::cmd(words[0]).arg(&words[1..]).query(&mut client.get_connection()?)
}

fn has_key(client: &Client, key: &str) -> bool {
    redis(client, &format!("EXISTS {key}")).unwrap()
}

fn set_key(client: &Client, key: &str) {
    redis::<()>(client, &format!("SET {key} 1")).unwrap();
}

#[track_caller]
fn assert_refused<T>(result: anyhow::Result<T>, cause: &str) -> String {
    let message = format!("{:#}", result.err().expect("it should have been refused"));
    assert!(message.contains(cause), "{message:?} does not name {cause:?}");
    message
}

#[track_caller]
fn eventually(what: &str, condition: impl Fn() -> bool) {
    let started = Instant::now();
    while !condition() {
        assert!(started.elapsed() < Duration::from_secs(30), "never happened: {what}");
        std::thread::sleep(Duration::from_millis(20));
    }
}
