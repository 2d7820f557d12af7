//! Each fault does to a real process what it says, and `heal` undoes it.

use std::time::Duration;

use locklab_servers::{Choice, Servers};
use sqlx::{ConnectOptions, Executor};

use crate::{ask, assert_refused, execute, has_key, redis, set_key, shared_as_theirs};

async fn own_redis() -> Servers {
    let choice = Choice { redis_urls: Vec::new(), ..shared_as_theirs().await };
    Servers::start(&choice, 2).await.unwrap()
}

#[tokio::test]
async fn a_hung_node_is_silent_and_blocks_no_clean_up() {
    let servers = own_redis().await;
    let scratch = servers.scratch().await.unwrap();
    let nodes = servers.redis();
    let mut connection = nodes[0].get_connection().unwrap();
    connection.set_read_timeout(Some(Duration::from_millis(100))).unwrap();

    servers.hang_redis(0).unwrap();
    servers.hang_redis(0).unwrap();
    assert!(redis::cmd("PING").exec(&mut connection).unwrap_err().is_timeout());
    set_key(&nodes[1], "other");
    scratch.remove().await.unwrap();

    servers.heal().await.unwrap();
    assert!(!has_key(&nodes[0], "other") && has_key(&nodes[1], "other"));
    assert_refused(servers.hang_redis(2), "no Redis node 2");
}

#[tokio::test]
async fn a_killed_or_restarted_node_comes_back_empty() {
    let servers = own_redis().await;
    let node = &servers.redis()[0];
    set_key(node, "lock");
    servers.restart_redis(0).await.unwrap();
    assert!(!has_key(node, "lock"));

    set_key(node, "lock");
    servers.kill_redis(0).unwrap();
    assert!(redis::<String>(node, "PING").unwrap_err().is_connection_refusal());
    servers.heal().await.unwrap();
    assert!(!has_key(node, "lock"));
}

#[tokio::test]
async fn a_promoted_replica_has_the_early_keys_and_lacks_the_late_ones() {
    let servers = own_redis().await;
    let node = &servers.redis()[0];
    assert_refused(servers.fail_over(0).await, "no replica");
    for _ in 0..2 {
        set_key(node, "early");
        servers.attach_lagging_replica(0).await.unwrap();
        set_key(node, "late");
        servers.fail_over(0).await.unwrap();
        assert!(has_key(node, "early") && !has_key(node, "late"));
    }
    servers.restart_redis(0).await.unwrap();
    assert!(!has_key(node, "early"));

    servers.attach_lagging_replica(0).await.unwrap();
    servers.heal().await.unwrap();
    assert_refused(servers.fail_over(0).await, "no replica");
}

#[tokio::test]
async fn a_crash_keeps_what_was_committed_and_nothing_else() {
    let servers = Servers::start(&Choice::default(), 0).await.unwrap();
    let postgres = servers.postgres();
    servers.checkpoint_postgres().await.unwrap();
    execute(
        &postgres,
        "CREATE TABLE kept AS SELECT 1 AS n; CREATE UNLOGGED TABLE lost AS SELECT 1",
    )
    .await;
    let mut open = postgres.connect().await.unwrap();
    open.execute("BEGIN; INSERT INTO kept VALUES (2)").await.unwrap();

    servers.crash_postgres().await.unwrap();

    assert!(open.execute("COMMIT").await.is_err());
    assert_eq!(ask(&postgres, "SELECT sum(n) FROM kept").await, "1");
    // Only crash recovery empties an unlogged table. A clean shutdown keeps it.
    assert_eq!(ask(&postgres, "SELECT count(*) FROM lost").await, "0");
}
