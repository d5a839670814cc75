//! The methods of actors and the views of projections, over HTTP.

use airside::{
    Actor, Config, Durable, DurableContext, Failure, Node, Projection, Props, StoredEvent, messages,
};
use integration_tests::{Api, until};
use serde_json::json;
use tokio::runtime::Runtime;

struct Greeter;

#[messages]
impl Actor for Greeter {
    #[http]
    fn greet_by_name(&self, name: String, #[serde(default)] loudly: bool) -> String {
        format!("hello {name}{}", if loudly { "!" } else { "" })
    }

    fn secret(&self) -> u8 {
        7
    }
}

struct Door;

#[messages]
impl Durable for Door {
    const NAME: &'static str = "door";
    type State = ();
    type Event = ();

    #[http]
    fn open(&self, ctx: &mut DurableContext<Self>) -> Result<(), Failure> {
        ctx.emit(&())
    }
}

struct Opened;

impl Projection for Opened {
    const NAME: &'static str = "opened";
    type Source = Door;
    type View = Vec<String>;

    async fn apply(
        &mut self,
        stored: StoredEvent<()>,
        ids: &mut Vec<String>,
    ) -> Result<(), Failure> {
        ids.push(stored.id);
        Ok(())
    }
}

#[test]
fn only_marked_methods_are_served_a_key_applies_one_once_and_a_view_needs_no_body() {
    let (runtime, folder) = (Runtime::new().unwrap(), tempfile::tempdir().unwrap());
    let config = Config::default()
        .with("airside.remote.bind", "127.0.0.1:0")
        .with("airside.http.bind", "127.0.0.1:0");
    let node = runtime.block_on(Node::builder(config).standalone(&folder).start()).unwrap();
    node.serve_methods("greeter", &node.system().spawn("greeter", Props::new(|| Greeter)).unwrap());
    node.serve_entity_methods(&node.durable(|| Door).unwrap());
    node.serve_projection(&node.projection(|| Opened).unwrap());
    let api = Api::new(&node.http_address().unwrap().to_string());

    let greet = |body| api.post("/ask/greeter", &body);
    assert_eq!(greet(json!({ "greet_by_name": { "name": "ann" } })), (200, json!("hello ann")));
    assert_eq!(greet(json!({ "greet_by_name": { "name": "ann", "loud": true } })).0, 400);
    assert_eq!(greet(json!({ "secret": {} })).0, 400);

    for key in ["a", "a", "b"] {
        let headers = [("Idempotency-Key", key)];
        assert_eq!(api.post_with("/entities/door/front", &headers, r#"{"open": {}}"#).0, 200);
    }
    assert_eq!(api.post("/entities/door/front", &json!({ "open": {} })).0, 200);
    let expected = (200, r#"["front","front","front"]"#.to_owned());
    until("the view has the events", || api.post_with("/ask/opened", &[], "") == expected);
    runtime.block_on(node.leave()).unwrap();
}
