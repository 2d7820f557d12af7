//! Starts the servers that scripts need, when they first need them.

use anyhow::{Context, Result};
use itertools::Itertools;
use locklab_servers::{Choice, Mysql, Servers};

use super::{Performance, cast::Cast, mysql::MysqlWatch, postgres::LessonDatabase, watch::Watch};
use crate::{
    Database, Lesson, Played, Script,
    read::sql::{self, Token},
};

/// Plays one script at a time, each on an empty database and an empty Redis.
pub struct Player {
    choice: Choice,
    database: Option<LessonDatabase>,
    servers: Option<Servers>,
    mysql: Option<Mysql>,
}

impl Player {
    /// With no URL, PostgreSQL is the lab's own. Redis always is: a script's keys are sent as typed,
    /// so no prefix could keep them apart from a user's.
    pub fn new(postgres_url: Option<String>) -> Self {
        Self {
            choice: Choice { postgres_url, redis_urls: Vec::new() },
            database: None,
            servers: None,
            mysql: None,
        }
    }

    /// Every command of every script, in order.
    pub async fn play_lesson(&mut self, lesson: &Lesson) -> Result<Vec<Played>> {
        let mut played = Vec::new();
        for script in &lesson.scripts {
            played.extend(self.play(script).await?);
        }
        Ok(played)
    }

    /// An error that a server gives to a command is a result. `Err` means that the script cannot be played.
    pub async fn play(&mut self, script: &Script) -> Result<Vec<Played>> {
        self.begin(script).await?.finish().await
    }

    /// For playing a command at a time.
    pub async fn begin<'a>(&'a mut self, script: &'a Script) -> Result<Performance<'a>> {
        let on_users_server =
            script.database == Database::Postgres && self.choice.postgres_url.is_some();
        if on_users_server {
            refuse_changes_of_role(script)?;
        }
        let cast = self
            .cast(script)
            .await
            .with_context(|| format!("{}: cannot play this script", script.place))?;
        Ok(Performance::new(script, cast, on_users_server))
    }

    async fn cast(&mut self, script: &Script) -> Result<Cast> {
        let redis = match script.uses_redis() {
            true => self.servers(1).await?.redis().into_iter().next(),
            false => None,
        };
        let watch = match script.database {
            Database::Postgres => {
                let servers = self.servers(0).await?;
                let (server, on_users_server) = (servers.postgres(), !servers.owns_postgres());
                let database = self
                    .database
                    .get_or_insert_with(|| LessonDatabase::new(server, on_users_server));
                Watch::Postgres(database.emptied().await?)
            }
            Database::Mysql => {
                let mysql = match &self.mysql {
                    Some(mysql) => mysql,
                    None => self.mysql.insert(Mysql::start().await?),
                };
                Watch::Mysql(MysqlWatch::on_empty_database(mysql.options()).await?)
            }
        };
        Cast::connect(script, watch, redis).await
    }

    async fn servers(&mut self, redis_nodes: usize) -> Result<&Servers> {
        let servers =
            match self.servers.take().filter(|servers| servers.redis().len() >= redis_nodes) {
                Some(servers) => servers,
                None => {
                    self.database = None;
                    Servers::start(&self.choice, redis_nodes).await?
                }
            };
        Ok(self.servers.insert(servers))
    }
}

/// On a user's server it is the script's role that keeps it inside its own database.
fn refuse_changes_of_role(script: &Script) -> Result<()> {
    match script
        .commands
        .iter()
        .find(|command| command.redis.is_none() && changes_role(&command.text))
    {
        Some(command) => Err(command.place.error(
            "on your server a script may not change its role: play it without --postgres-url",
        )),
        None => Ok(()),
    }
}

fn changes_role(text: &str) -> bool {
    let mut words = Vec::new();
    // In an UPDATE, `SET role` names a column.
    let mut in_update = false;
    sql::tokens(text, Database::Postgres).into_iter().any(|token| {
        match token {
            Token::Quoted(body) if changes_role(body) => return true,
            Token::Quoted(name) => words.push(name.to_lowercase()),
            Token::Word(word) => {
                in_update |= word == "update";
                words.push(word.replace("pg_catalog.", ""));
            }
            Token::Mark(';') => in_update = false,
            Token::Mark(_) | Token::Unclosed => {}
        }
        match words.iter().rev().map(String::as_str).next_tuple() {
            Some(("role", "set")) => !in_update,
            Some(
                ("role", "local" | "session" | "set_config")
                | ("authorization", "session")
                | ("session_authorization", _),
            ) => true,
            _ => false,
        }
    })
}
