//! The delay proxy. A busy machine can only slow it, so the tight bounds here are lower bounds.

use std::time::{Duration, Instant};

use sqlx::{ConnectOptions, Executor};

use crate::{ask, shared};

#[tokio::test]
async fn each_round_trip_takes_at_least_the_set_time() {
    let servers = shared().await;
    let delayed = servers.delayed().await.unwrap();
    let mut postgres = delayed.postgres(servers.postgres()).connect().await.unwrap();
    let mut redis = delayed.redis()[2].get_connection().unwrap();
    for rtt in [Duration::from_micros(600), Duration::from_millis(40)] {
        delayed.set_round_trip(rtt);
        let started = Instant::now();
        postgres.execute("SELECT 1").await.unwrap();
        assert!(started.elapsed() >= rtt);
        let started = Instant::now();
        redis::cmd("PING").exec(&mut redis).unwrap();
        assert!(started.elapsed() >= rtt);
    }
    drop(delayed);
    assert!(postgres.execute("SELECT 1").await.is_err());
}

#[tokio::test]
async fn a_large_message_arrives_whole_and_its_parts_travel_together() {
    let servers = shared().await;
    let delayed = servers.delayed().await.unwrap();
    let mut redis = delayed.redis()[1].get_connection().unwrap();
    let message: Vec<u8> = (0..4_000_000u32).map(|n| (n % 251) as u8).collect();
    delayed.set_round_trip(Duration::from_millis(400));

    let started = Instant::now();
    let echo: Vec<u8> = redis::cmd("ECHO").arg(&message).query(&mut redis).unwrap();
    assert!(echo == message);
    // One part after another, the 245 parts would take 98 s.
    assert!(started.elapsed() < Duration::from_secs(30));
}

#[tokio::test]
async fn a_closed_connection_frees_its_locks() {
    let servers = shared().await;
    let delayed = servers.delayed().await.unwrap();
    let mut holder = delayed.postgres(servers.postgres()).connect().await.unwrap();
    holder.execute("SELECT pg_advisory_lock(42)").await.unwrap();
    assert_eq!(ask(&servers.postgres(), "SELECT pg_try_advisory_lock(42)").await, "f");
    drop(holder);
    crate::execute(&servers.postgres(), "SET lock_timeout = '30s'; SELECT pg_advisory_lock(42)")
        .await;
}
