//! An axum service whose jobs run on blocking workers, anywhere in the cluster.
//!
//!     cargo run -p airside-examples --bin job-service -- run
//!     cargo run -p airside-examples --bin job-service -- run --bind 127.0.0.1:2552 \
//!         --seed 127.0.0.1:2551 --set jobs.bind=127.0.0.1:8081
//!     curl -H 'content-type: application/json' -d '{"primes_below": 1000000}' 127.0.0.1:8080/jobs
//!
//! Every node runs this same program, and has the command line and the dashboard of `airside`.

mod jobs;
#[cfg(test)]
mod tests;
mod worker;

use airside::{App, Failure, Node};
use axum::extract::State;
use axum::http::StatusCode;
use axum::{Json, Router, routing::post};

use crate::jobs::{JobError, Jobs};
use crate::worker::{Job, Receipt, Worker};

#[tokio::main]
async fn main() -> std::process::ExitCode {
    let audit = |job: &Job| println!("running {job:?}");
    App::new().kind(Worker::KIND, Worker::props(audit)).on_start(serve).run().await
}

async fn serve(node: Node) -> Result<(), Failure> {
    let routes = Router::new().route("/jobs", post(submit)).with_state(Jobs::start(&node)?);
    let bind = node.config().get("jobs.bind")?.unwrap_or("127.0.0.1:8080".to_owned());
    let listener =
        tokio::net::TcpListener::bind(&bind).await.map_err(|error| format!("{bind}: {error}"))?;
    println!("taking jobs at http://{}/jobs", listener.local_addr()?);
    let serving = axum::serve(listener, routes);
    tokio::spawn(serving.with_graceful_shutdown(async move { node.leaving().await }).into_future());
    Ok(())
}

async fn submit(
    State(jobs): State<Jobs>,
    Json(job): Json<Job>,
) -> Result<Json<Receipt>, (StatusCode, String)> {
    jobs.run(job).await.map(Json).map_err(|error| match error {
        JobError::Invalid(why) => (StatusCode::BAD_REQUEST, why),
        JobError::NotRun(error) => (StatusCode::SERVICE_UNAVAILABLE, error.to_string()),
        JobError::PerhapsRun(error) => (StatusCode::GATEWAY_TIMEOUT, error.to_string()),
    })
}
