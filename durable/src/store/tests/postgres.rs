//! What only the PostgreSQL store can meet: locks, TLS, and other programs' tables.
//!
//! `AIRSIDE_TEST_POSTGRES` and `AIRSIDE_TEST_PGBOUNCER` are URLs without a database, such as
//! `postgres://USER:PASSWORD@localhost:5432`. `AIRSIDE_TEST_POSTGRES_CA` is the file of the authority
//! that has signed the server's certificate.

use std::sync::Arc;

use tokio_postgres::{Client, NoTls};

use super::fixture;
use super::samples::*;
use crate::store::*;

const SERVER: &str = "AIRSIDE_TEST_POSTGRES";
const FIXTURE: &str = include_str!("format-1.sql");

/// An empty database of its own for one test.
pub(super) struct Database {
    url: String,
}

fn variable(name: &str) -> String {
    std::env::var(name)
        .unwrap_or_else(|_| panic!("{name} is not set; docs/contributing.md says how"))
}

async fn connect(url: &str) -> Client {
    let (client, connection) = tokio_postgres::connect(url, NoTls).await.unwrap();
    tokio::spawn(connection);
    client
}

async fn open(url: &str) -> Result<Arc<dyn Store>, StoreError> {
    url.parse::<StoreLocation>().unwrap().open_store(IfMissing::Create).await
}

impl Database {
    /// Creates a database, which is reached through the server in the variable `through`.
    pub(super) async fn create(through: &str) -> Self {
        let name = format!("test_{:016x}", fastrand::u64(..));
        let server = connect(&format!("{}/postgres", variable(SERVER))).await;
        server.batch_execute(&format!("CREATE DATABASE {name}")).await.unwrap();
        Self { url: format!("{}/{name}", variable(through)) }
    }

    pub(super) async fn open(&self) -> Result<Arc<dyn Store>, StoreError> {
        open(&self.url).await
    }

    async fn run(&self, script: &str) -> Client {
        let client = connect(&self.url).await;
        client.batch_execute(script).await.unwrap();
        client
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_store_of_format_1_opens_whole() {
    let database = Database::create(SERVER).await;
    database.run(FIXTURE).await;
    fixture::check(&*database.open().await.unwrap()).await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn tables_that_are_no_usable_store_are_named_as_such_and_left_untouched() {
    for (script, expected) in [
        (
            "CREATE TABLE airside_store (name text); INSERT INTO airside_store VALUES ('a')"
                .to_owned(),
            "is foreign",
        ),
        (
            format!(
                "{FIXTURE} UPDATE public.airside_store SET format = 2; DROP TABLE public.airside_events"
            ),
            "newer release",
        ),
        (
            format!("{FIXTURE} DROP TABLE public.airside_events"),
            "is damaged: the table airside_events is missing",
        ),
        (format!("{FIXTURE} DROP TABLE public.airside_store"), "is damaged"),
    ] {
        let database = Database::create(SERVER).await;
        let client = database.run(&script).await;
        let count_tables =
            async || client.query("SELECT FROM pg_catalog.pg_class", &[]).await.unwrap().len();
        let before = count_tables().await;
        let error = database.open().await.err().unwrap().to_string();
        assert!(error.contains(expected), "{error}");
        assert_eq!(count_tables().await, before);
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn nodes_that_create_a_store_at_the_same_moment_get_the_same_one_beside_other_tables() {
    for through in [SERVER, "AIRSIDE_TEST_PGBOUNCER"] {
        let database = Database::create(through).await;
        database.run("CREATE TABLE customers (name text)").await;
        let stores =
            futures_util::future::try_join_all((0..6).map(|_| database.open())).await.unwrap();
        assert!(stores.iter().all(|store| store.id() == stores[0].id()));
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_claim_ends_a_frozen_owners_transaction_but_no_other_programs() {
    const LOCK: &str = "BEGIN; UPDATE airside_shards SET version = version + 1";
    let database = Database::create(SERVER).await;
    let store = database.open().await.unwrap();
    begin(&*store, 0).await;

    let frozen = database.run(&format!("/* airside */ {LOCK}")).await;
    assert_eq!(claim(&*store, 0, 2).await.unwrap().version, 2);
    assert!(frozen.batch_execute("COMMIT").await.is_err(), "the late commit is refused");

    let other = database.run(LOCK).await;
    let claims = vec![ShardClaim { shard: shard(0), fence: 3 }];
    assert!(matches!(store.claim(GROUP, claims).await, Err(StoreError::Locked(_))));
    other.batch_execute("COMMIT").await.unwrap();
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_certificate_is_checked_as_the_ssl_mode_says() {
    let url = Database::create(SERVER).await.url;
    let by_address = url.replace("localhost", "127.0.0.1");
    let authority = variable("AIRSIDE_TEST_POSTGRES_CA");
    for (url, error) in [
        (
            format!("{url}?sslmode=verify-full&sslrootcert={authority}&channel_binding=require"),
            None,
        ),
        (format!("{by_address}?sslmode=verify-ca&sslrootcert={authority}"), None),
        (format!("{by_address}?sslmode=require"), None),
        (format!("{by_address}?sslmode=disable"), None),
        (
            format!("{by_address}?sslmode=verify-full&sslrootcert={authority}"),
            Some("not valid for name"),
        ),
        (format!("{url}?sslmode=verify-full"), Some("UnknownIssuer")),
        (format!("{url}?sslmode=verify-full&sslrootcert=missing.pem"), Some("missing.pem")),
        (url.replace("hunter2", "hunter3"), Some("password authentication failed")),
    ] {
        match (open(&url).await.map(|_| ()).map_err(|error| error.to_string()), error) {
            (Ok(()), None) => {}
            (Err(text), Some(error)) if text.contains(error) && !text.contains("hunter") => {}
            (outcome, _) => panic!("{url}: {outcome:?}"),
        }
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_locked_store_is_named_as_such_and_keeps_no_connection_waiting() {
    let database = Database::create(SERVER).await;
    database.open().await.unwrap();
    let _locker = database.run("BEGIN; LOCK TABLE airside_store").await;
    assert!(matches!(database.open().await, Err(StoreError::Locked(_))));
    let observer = database.run("").await;
    let waiting = "SELECT FROM pg_stat_activity WHERE datname = current_database() AND wait_event_type = 'Lock'";
    let cancelled = async { while !observer.query(waiting, &[]).await.unwrap().is_empty() {} };
    tokio::time::timeout(std::time::Duration::from_secs(60), cancelled).await.unwrap();
}
