//! The `writes` workload on postgres-es: `bench-postgres-es URL`. It reports each pool size.
//!
//! It uses the plain event store, which writes least: one event for each command. Its table is
//! emptied for each pool size, so an aggregate has at most two events to read.

use std::convert::Infallible;
use std::sync::Arc;

use cqrs_es::event_sink::EventSink;
use cqrs_es::{Aggregate, DomainEvent};
use serde::{Deserialize, Serialize};
use sqlx::postgres::PgPoolOptions;
use workloads::durable::*;
use workloads::{on_tokio, report};

const POOL_SIZES: [u32; 6] = [2, 4, 8, 16, 32, 64];
const SCHEMA: &str = "
    DROP TABLE IF EXISTS events;
    CREATE TABLE events (
      aggregate_type text, aggregate_id text, sequence bigint, event_type text, event_version text,
      payload json, metadata json, PRIMARY KEY (aggregate_type, aggregate_id, sequence)
    )";

#[derive(Default, Serialize, Deserialize)]
struct Counter(u64);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Added(String);

impl DomainEvent for Added {
    fn event_type(&self) -> String {
        "added".into()
    }

    fn event_version(&self) -> String {
        "1".into()
    }
}

impl Aggregate for Counter {
    const TYPE: &'static str = "counter";
    type Command = ();
    type Event = Added;
    type Error = Infallible;
    type Services = ();

    async fn handle(&mut self, (): (), (): &(), sink: &EventSink<Self>) -> Result<(), Infallible> {
        sink.write(Added("x".repeat(TEXT)), self).await;
        Ok(())
    }

    fn apply(&mut self, _: Added) {
        self.0 += 1;
    }
}

fn main() {
    let url = std::env::args().nth(1).expect("the first argument is the URL of a database");
    on_tokio(2, async move {
        for size in POOL_SIZES {
            let options = PgPoolOptions::new().min_connections(size).max_connections(size);
            let pool = options.test_before_acquire(false).connect(&url).await.unwrap();
            sqlx::raw_sql(SCHEMA).execute(&pool).await.unwrap();
            let cqrs =
                Arc::new(postgres_es::postgres_cqrs::<Counter>(pool.clone(), Vec::new(), ()));
            let (count, rate) = ask_for_a_time(move |number| {
                let cqrs = cqrs.clone();
                async move { cqrs.execute(&entity_of(number, ENTITIES), ()).await.unwrap() }
            })
            .await;
            let stored: i64 =
                sqlx::query_scalar("SELECT count(*) FROM events").fetch_one(&pool).await.unwrap();
            assert_eq!(stored as u64, count);
            report(&format!("pool-{size}"), rate);
            pool.close().await;
        }
    });
}
