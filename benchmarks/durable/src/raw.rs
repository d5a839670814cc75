//! Upserts straight into PostgreSQL, with a prepared statement and no fence.

use std::time::Instant;

use tokio::task::JoinSet;
use tokio_postgres::{Client, NoTls, Statement};
use workloads::durable::*;
use workloads::report;

const BATCH_ROWS: u64 = 1000;
const SCHEMA: &str =
    "CREATE TABLE IF NOT EXISTS raw (id bytea PRIMARY KEY, value bytea) WITH (fillfactor = 80)";
const UPSERT: &str = "INSERT INTO raw SELECT * FROM unnest($1::bytea[], $2::bytea[])
    ON CONFLICT (id) DO UPDATE SET value = excluded.value";

pub struct RawWriter {
    pub client: Client,
    upsert: Statement,
}

impl RawWriter {
    pub async fn connect(url: &str) -> Self {
        let (client, connection) = tokio_postgres::connect(url, NoTls).await.unwrap();
        tokio::spawn(connection);
        client.batch_execute(SCHEMA).await.unwrap();
        Self { upsert: client.prepare(UPSERT).await.unwrap(), client }
    }

    /// Writes the rows of `requests` in one commit.
    pub async fn write(&self, requests: std::ops::Range<u64>) {
        let ids = Vec::from_iter(requests.map(|number| entity_of(number, ENTITIES).into_bytes()));
        let values = vec![&[7_u8; 100][..]; ids.len()];
        assert_eq!(
            self.client.execute(&self.upsert, &[&ids, &values]).await.unwrap(),
            ids.len() as u64
        );
    }
}

/// Reports the rows a second of one connection, and of two.
pub async fn batched_upserts(url: &str) {
    RawWriter::connect(url).await.write(0..ENTITIES).await;
    for connections in [1, 2] {
        let mut writers = Vec::new();
        for _ in 0..connections {
            writers.push(RawWriter::connect(url).await);
        }
        let start = Instant::now();
        let mut tasks = JoinSet::new();
        for (writer, index) in writers.into_iter().zip(0..) {
            // Each connection has its own rows, so that none waits for the other.
            let share = ENTITIES / connections;
            tasks.spawn(async move {
                let mut rows = 0;
                while start.elapsed() < LOAD_TIME {
                    let first = index * share + rows % share;
                    writer.write(first..first + BATCH_ROWS).await;
                    rows += BATCH_ROWS;
                }
                rows
            });
        }
        let rows: u64 = tasks.join_all().await.into_iter().sum();
        report(&format!("connections-{connections}"), rows as f64 / start.elapsed().as_secs_f64());
    }
}
