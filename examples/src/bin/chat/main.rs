//! Chat rooms over WebSockets, with who is online. Start three nodes:
//!
//! ```sh
//! chat run
//! chat run --bind 127.0.0.1:2552 --seed 127.0.0.1:2551 --set chat.bind=127.0.0.1:8081
//! chat run --bind 127.0.0.1:2553 --seed 127.0.0.1:2551 --set chat.bind=127.0.0.1:8082
//! ```
//!
//! Then open <http://127.0.0.1:8080> and <http://127.0.0.1:8081>. A room is one topic and one
//! presence. There are no accounts: anyone who reaches the port can take any name.

use airside::{App, Change, Failure, Node, RemoteMessage};
use axum::Router;
use axum::extract::ws::{Message, WebSocket, WebSocketUpgrade};
use axum::extract::{Query, State};
use axum::response::{Html, Response};
use axum::routing::get;
use serde::{Deserialize, Serialize};

const MAX_LINE_BYTES: usize = 4096;

#[derive(Clone, Serialize, Deserialize)]
struct Line {
    from: String,
    text: String,
}

impl RemoteMessage for Line {
    const NAME: &'static str = "chat.line";
}

#[derive(Deserialize)]
struct Visitor {
    room: String,
    name: String,
}

/// What the page is sent.
#[derive(Serialize)]
#[serde(rename_all = "lowercase")]
enum PageEvent {
    Line(Line),
    /// Some lines may be missing here.
    Gap(String),
    Online(Vec<String>),
    Joined(String),
    Left(String),
}

#[tokio::main]
async fn main() -> std::process::ExitCode {
    App::new().on_start(serve).run().await
}

async fn serve(node: Node) -> Result<(), Failure> {
    let bind = node.config().get("chat.bind")?.unwrap_or("127.0.0.1:8080".to_owned());
    let listener =
        tokio::net::TcpListener::bind(&bind).await.map_err(|error| format!("{bind}: {error}"))?;
    println!("chat at http://{}", listener.local_addr()?);
    let routes = Router::new()
        .route("/", get(Html(include_str!("page.html"))))
        .route("/socket", get(open_socket))
        .with_state(node);
    tokio::spawn(axum::serve(listener, routes).into_future());
    Ok(())
}

async fn open_socket(
    State(node): State<Node>,
    Query(visitor): Query<Visitor>,
    upgrade: WebSocketUpgrade,
) -> Response {
    upgrade.max_message_size(MAX_LINE_BYTES).on_upgrade(async move |socket| {
        if let Err(failure) = visit(&node, visitor, socket).await {
            eprintln!("a visit has ended: {failure}");
        }
    })
}

/// Serves one browser. The visitor is online and subscribed until this returns.
async fn visit(node: &Node, visitor: Visitor, mut socket: WebSocket) -> Result<(), Failure> {
    let Visitor { room, name } = visitor;
    let topic = node.topic::<Line>(&format!("room/{room}"));
    let presence = node.presence::<()>(topic.name());
    let mut lines = topic.subscribe().await?;
    let _online = presence.join(&name, ()).await?;
    let mut changes = presence.changes();
    loop {
        let event = tokio::select! {
            Some(item) = lines.next() => match item {
                Ok(line) => PageEvent::Line(line),
                Err(gap) => PageEvent::Gap(gap.to_string()),
            },
            Some(change) = changes.next() => match change {
                Change::Snapshot(all) => {
                    PageEvent::Online(all.iter().map(|one| one.name().into()).collect())
                }
                Change::Added(one) => PageEvent::Joined(one.name().into()),
                Change::Removed(one) => PageEvent::Left(one.name().into()),
            },
            received = socket.recv() => {
                let Some(Ok(message)) = received else { return Ok(()) };
                if let Message::Text(text) = message {
                    topic.send(Line { from: name.clone(), text: text.to_string() }).await?;
                }
                continue;
            }
        };
        socket.send(Message::text(serde_json::to_string(&event)?)).await?;
    }
}
