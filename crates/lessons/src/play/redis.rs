//! One client's connection to Redis.

use anyhow::Result;
use redis::{AsyncConnectionConfig, Client, Value, aio::MultiplexedConnection};

use super::{Reply, text_of};
use crate::Failure;

#[derive(Clone)]
pub struct RedisClient {
    /// What the server calls this connection.
    pub id: i64,
    connection: MultiplexedConnection,
}

impl RedisClient {
    pub async fn connect(node: &Client) -> Result<Self> {
        let patient =
            AsyncConnectionConfig::new().set_connection_timeout(None).set_response_timeout(None);
        let mut connection = node.get_multiplexed_async_connection_with_config(&patient).await?;
        let id = redis::cmd("CLIENT").arg("ID").query_async(&mut connection).await?;
        Ok(Self { id, connection })
    }

    pub async fn empty_the_node(&mut self) -> Result<()> {
        let mut flush = redis::pipe();
        flush.cmd("FLUSHALL").cmd("SCRIPT").arg("FLUSH");
        Ok(flush.exec_async(&mut self.connection).await?)
    }

    pub async fn send(&mut self, words: &[Vec<u8>]) -> Result<Reply> {
        let mut command = redis::Cmd::new();
        for word in words {
            command.arg(word.as_slice());
        }
        Ok(match self.connection.send_packed_command(&command).await {
            Ok(Value::ServerError(error)) => {
                let failure = Failure {
                    code: error.code().to_owned(),
                    message: error.details().unwrap_or_default().to_owned(),
                };
                Reply { result_sets: Vec::new(), error: Some(failure) }
            }
            Ok(value) => Reply { result_sets: vec![vec![vec![cell(&value)]]], error: None },
            Err(error) if error.is_connection_dropped() => Reply::connection_lost(),
            Err(error) => return Err(error.into()),
        })
    }

    /// Whether the node has parked that connection, as it does in a BLPOP.
    pub async fn has_blocked(&mut self, id: i64) -> Result<bool> {
        let client: String = redis::cmd("CLIENT")
            .arg("LIST")
            .arg("ID")
            .arg(id)
            .query_async(&mut self.connection)
            .await?;
        Ok(client
            .split(' ')
            .filter_map(|field| field.strip_prefix("flags="))
            .any(|flags| flags.contains('b')))
    }
}

/// A reply of several values becomes a JSON array.
fn cell(value: &Value) -> Option<String> {
    match json(value) {
        serde_json::Value::Null => None,
        serde_json::Value::String(text) => Some(text),
        other => Some(other.to_string()),
    }
}

fn json(value: &Value) -> serde_json::Value {
    match value {
        Value::Nil => serde_json::Value::Null,
        Value::Okay => "OK".into(),
        Value::Int(number) => (*number).into(),
        Value::SimpleString(text) => text.as_str().into(),
        Value::BulkString(bytes) => text_of(bytes).into(),
        Value::Array(values) => values.iter().map(json).collect(),
        Value::ServerError(error) => {
            format!("{} {}", error.code(), error.details().unwrap_or_default()).into()
        }
        other => format!("{other:?}").into(),
    }
}
