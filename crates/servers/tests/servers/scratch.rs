//! Scratch spaces go completely, and take nothing else with them.

use locklab_servers::{Choice, Servers};
use sqlx::{ConnectOptions, Executor};

use crate::{ask, assert_refused, execute, has_key, set_key, shared, shared_as_theirs};

async fn schema_exists(name: &str) -> bool {
    let sql = format!("SELECT count(*) FROM pg_namespace WHERE nspname = '{name}'");
    ask(&shared().await.postgres(), sql).await == "1"
}

#[tokio::test]
async fn removal_takes_its_own_tables_keys_and_connections_only() {
    let servers = shared().await;
    let (scratch, other) = (servers.scratch().await.unwrap(), servers.scratch().await.unwrap());
    let name = scratch.name().to_owned();
    assert_eq!(
        ask(&scratch.postgres(), "SELECT current_schemas(false)").await,
        format!("{{{name}}}")
    );

    execute(&scratch.postgres(), "CREATE TABLE stock (units int)").await;
    let mut holder =
        scratch.postgres().application_name(&format!("{name}-app-1")).connect().await.unwrap();
    holder.execute("BEGIN; LOCK TABLE stock").await.unwrap();
    let mut neighbour = other.postgres().connect().await.unwrap();
    let node = &servers.redis()[4];
    let keys: Vec<_> = (0..3000).map(|n| (format!("{name}:{n}"), 1)).collect();
    redis::cmd("MSET").arg(&keys).exec(&mut node.get_connection().unwrap()).unwrap();
    set_key(node, other.name());

    scratch.remove().await.unwrap();

    assert!(!schema_exists(&name).await && schema_exists(other.name()).await);
    assert!(holder.execute("SELECT 1").await.is_err());
    neighbour.execute("SELECT 1").await.unwrap();
    assert!(crate::redis::<Vec<String>>(node, &format!("KEYS {name}*")).unwrap().is_empty());
    assert!(has_key(node, other.name()));
}

#[tokio::test]
async fn tidy_removes_a_dropped_scratch_from_the_users_servers() {
    let servers = Servers::start(&shared_as_theirs().await, 5).await.unwrap();
    let name = servers.scratch().await.unwrap().name().to_owned();
    set_key(&servers.redis()[0], &name);
    assert!(schema_exists(&name).await);

    servers.tidy().await.unwrap();
    assert!(!schema_exists(&name).await && !has_key(&servers.redis()[0], &name));
}

#[tokio::test]
async fn an_unprivileged_role_needs_the_create_right_and_is_told_its_limit() {
    let admin = shared().await.postgres();
    execute(&admin, "CREATE ROLE guest LOGIN PASSWORD 'p@ss/word' CONNECTION LIMIT 20").await;
    let url = format!("postgres://guest:p%40ss%2Fword@127.0.0.1:{}/postgres", admin.get_port());
    let choice = Choice { postgres_url: Some(url), ..Choice::default() };
    let servers = Servers::start(&choice, 0).await.unwrap();
    assert_refused(servers.scratch().await, "CREATE right");

    execute(&admin, "GRANT CREATE ON DATABASE postgres TO guest").await;
    servers.scratch().await.unwrap().remove().await.unwrap();

    let _in_use = servers.postgres().connect().await.unwrap();
    // A connection that has just closed may still be counted.
    assert!((14..=19).contains(&servers.free_connections().await.unwrap()));
    assert!((200..=297).contains(&shared().await.free_connections().await.unwrap()));
}
