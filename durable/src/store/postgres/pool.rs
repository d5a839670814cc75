//! A node's connections to PostgreSQL.
//!
//! A connection returns to the pool only when its call has succeeded. Otherwise it is closed, so
//! that no later call queues behind a statement that hangs, or reaches a server that has become a
//! standby.

use std::time::Duration;

use airside_core::Failure;
use airside_core::internal::util::Lock;
use tokio::runtime::Handle;
use tokio::sync::Semaphore;
use tokio::task::AbortHandle;
use tokio::time::{Instant, timeout};
use tokio_postgres::error::SqlState;
use tokio_postgres::{Client, Config, Row};
use tokio_postgres_rustls::MakeRustlsConnect;

use super::PostgresUrl;
use super::statement::Statement;
use crate::store::StoreError;

/// The most connections for everything but commits, which have one more.
const MAX_SHARED_CONNECTIONS: usize = 7;
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// A connection that has been idle for longer is not used again, because a firewall may have
/// forgotten it.
const MAX_IDLE: Duration = Duration::from_secs(60);
/// Each statement begins with this, by which a claim recognises the connections that it may end.
pub(super) const STATEMENT_MARK: &str = "/* airside */";

type QueryResult = Result<Vec<Row>, tokio_postgres::Error>;

pub(super) struct Pool {
    config: Config,
    tls: MakeRustlsConnect,
    idle: Lock<Vec<Connection>>,
    shared: Semaphore,
}

struct Connection {
    client: Client,
    task: AbortHandle,
    last_used: Instant,
}

impl Connection {
    async fn query(&self, sql: &str, statement: &Statement<'_>) -> QueryResult {
        self.client.query_typed(&format!("{STATEMENT_MARK} {sql}"), &statement.parameters()).await
    }
}

/// Cancels a statement whose caller has given up. A server that waits for a lock does not notice a
/// closed connection, so each further attempt would take another of its connections.
struct CancelOnDrop(Option<(Connection, MakeRustlsConnect)>);

impl Drop for CancelOnDrop {
    fn drop(&mut self) {
        if let (Some((connection, tls)), Ok(runtime)) = (self.0.take(), Handle::try_current()) {
            runtime.spawn(async move {
                let cancel = connection.client.cancel_token();
                let _ = timeout(CONNECT_TIMEOUT, cancel.cancel_query(tls)).await;
            });
        }
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        self.task.abort();
    }
}

impl Pool {
    pub(super) fn new(url: &PostgresUrl) -> Result<Self, StoreError> {
        Ok(Self {
            config: url.config.clone(),
            tls: MakeRustlsConnect::new(url.tls.client_config().map_err(StoreError::Unreachable)?),
            idle: Lock::default(),
            shared: Semaphore::new(MAX_SHARED_CONNECTIONS),
        })
    }

    /// Runs `sql` with the parameters that `statement` has collected.
    pub(super) async fn query(
        &self,
        sql: &str,
        statement: &Statement<'_>,
    ) -> Result<Vec<Row>, StoreError> {
        let _permit = self.shared.acquire().await;
        let mut running = CancelOnDrop(Some((self.take().await?, self.tls.clone())));
        let (connection, _) = running.0.as_ref().expect("it has just been set");
        let rows = connection.query(sql, statement).await;
        let (connection, _) = running.0.take().expect("it has just been set");
        let rows = rows?;
        self.give_back(connection);
        Ok(rows)
    }

    /// Does the same as `query`, without waiting for other calls to free a connection. The statement
    /// is never cancelled. The outer error means that there is no connection.
    pub(super) async fn commit(
        &self,
        sql: &str,
        statement: &Statement<'_>,
    ) -> Result<QueryResult, StoreError> {
        let connection = self.take().await?;
        let rows = connection.query(sql, statement).await;
        if rows.is_ok() {
            self.give_back(connection);
        }
        Ok(rows)
    }

    /// Makes sure that there is an idle connection.
    pub(super) async fn connect(&self) -> Result<(), StoreError> {
        self.give_back(self.take().await?);
        Ok(())
    }

    fn give_back(&self, mut connection: Connection) {
        connection.last_used = Instant::now();
        self.idle.lock().push(connection);
    }

    /// Runs several statements without parameters, in one message and one transaction.
    pub(super) async fn run_script(&self, script: &str) -> Result<(), StoreError> {
        Ok(self.take().await?.client.batch_execute(script).await?)
    }

    async fn take(&self) -> Result<Connection, StoreError> {
        let idle = {
            let mut idle = self.idle.lock();
            idle.retain(|it| !it.client.is_closed() && it.last_used.elapsed() < MAX_IDLE);
            idle.pop()
        };
        if let Some(connection) = idle {
            return Ok(connection);
        }
        let connecting = timeout(CONNECT_TIMEOUT, self.config.connect(self.tls.clone())).await;
        let no_answer =
            |_| StoreError::Unreachable(format!("no answer within {CONNECT_TIMEOUT:?}"));
        let (client, driver) = connecting
            .map_err(no_answer)?
            .map_err(|error| StoreError::Unreachable(describe(error)))?;
        let task = tokio::spawn(driver).abort_handle();
        Ok(Connection { client, task, last_used: Instant::now() })
    }
}

/// Leaves out the server's details, which may quote the values of a row.
fn describe(error: tokio_postgres::Error) -> String {
    match error.as_db_error() {
        Some(error) => error.message().to_owned(),
        None => Failure::from(error).to_string(),
    }
}

impl From<tokio_postgres::Error> for StoreError {
    fn from(error: tokio_postgres::Error) -> Self {
        let code = error.code().cloned();
        let text = describe(error);
        match code {
            None | Some(SqlState::ADMIN_SHUTDOWN | SqlState::CRASH_SHUTDOWN) => {
                Self::Unreachable(text)
            }
            Some(SqlState::LOCK_NOT_AVAILABLE) => Self::Locked(text),
            Some(
                SqlState::UNDEFINED_TABLE
                | SqlState::UNDEFINED_COLUMN
                | SqlState::DATA_CORRUPTED
                | SqlState::INDEX_CORRUPTED,
            ) => Self::Damaged(text),
            Some(_) => Self::Failed(text),
        }
    }
}
