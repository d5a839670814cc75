//! Runs the chat example on three nodes, with a page of headless Chromium on each.

use std::io::{BufRead, BufReader, Lines};
use std::net::TcpStream;
use std::process::{Child, ChildStdout, Command, Stdio};
use std::time::{Duration, Instant};

use serde_json::{Value, json};
use tungstenite::WebSocket;
use tungstenite::stream::MaybeTlsStream;

const TIMEOUT: Duration = Duration::from_secs(60);

struct KillOnDrop(Child);

impl Drop for KillOnDrop {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

struct ChatNode {
    url: String,
    address: String,
    _process: KillOnDrop,
    _output: Lines<BufReader<ChildStdout>>,
}

fn start_node(seed: Option<&ChatNode>) -> ChatNode {
    let flags = ["--bind=127.0.0.1:0", "--http=127.0.0.1:0", "--set=chat.bind=127.0.0.1:0"];
    let mut command = Command::new(env!("CARGO_BIN_EXE_chat"));
    command.args(["run", "--exit-with-stdin"]).args(flags).env_clear();
    command.args(seed.map(|seed| format!("--seed={}", seed.address)));
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null());
    let mut process = KillOnDrop(command.spawn().unwrap());
    let mut output = BufReader::new(process.0.stdout.take().unwrap()).lines();
    let mut third_word =
        || output.next().unwrap().unwrap().split([' ', ',']).nth(2).map(Into::into);
    let (url, address) = (third_word().unwrap(), third_word().unwrap());
    ChatNode { url, address, _process: process, _output: output }
}

/// A browser, which is driven through the DevTools protocol.
struct Browser {
    devtools: WebSocket<MaybeTlsStream<TcpStream>>,
    _process: KillOnDrop,
    _profile: tempfile::TempDir,
}

/// The DevTools session of one page.
struct Page(Value);

impl Browser {
    fn start() -> Self {
        let profile = tempfile::tempdir().unwrap();
        let mut command = Command::new(std::env::var("CHROMIUM").unwrap_or("chromium".into()));
        command.args(["--headless", "--no-sandbox", "--remote-debugging-port=0"]);
        command.arg("--disable-background-networking");
        command.arg("--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1");
        command.arg(format!("--user-data-dir={}", profile.path().display()));
        let mut process = KillOnDrop(command.stderr(Stdio::piped()).spawn().unwrap());
        let mut log =
            BufReader::new(process.0.stderr.take().unwrap()).lines().map_while(Result::ok);
        let url =
            log.find_map(|line| Some(line.strip_prefix("DevTools listening on ")?.to_owned()));
        std::thread::spawn(|| log.count());
        let (devtools, _) = tungstenite::connect(url.unwrap()).unwrap();
        Self { devtools, _process: process, _profile: profile }
    }

    fn call(&mut self, mut request: Value) -> Value {
        request["id"] = json!(1);
        self.devtools.send(request.to_string().into()).unwrap();
        loop {
            let message = self.devtools.read().unwrap().into_data();
            let mut message: Value = serde_json::from_slice(&message).unwrap();
            if message["id"] == 1 {
                return message["result"].take();
            }
        }
    }

    /// Opens the page of `node`, and enters `room` through its form.
    fn enter(&mut self, node: &ChatNode, room: &str, name: &str) -> Page {
        let target =
            self.call(json!({"method": "Target.createTarget", "params": {"url": node.url}}));
        let params = json!({"targetId": target["targetId"], "flatten": true});
        let attached = self.call(json!({"method": "Target.attachToTarget", "params": params}));
        let page = Page(attached["sessionId"].clone());
        self.wait_for(&page, "button", &["Enter", "Send"], TIMEOUT);
        self.submit(&page, "#enter", &[name, room]);
        page
    }

    fn evaluate(&mut self, page: &Page, expression: &str) -> Value {
        let params = json!({"expression": expression, "returnByValue": true});
        let request = json!({"method": "Runtime.evaluate", "sessionId": page.0, "params": params});
        self.call(request)["result"]["value"].take()
    }

    /// Fills the inputs of `form` with `values`, and clicks its button.
    fn submit(&mut self, page: &Page, form: &str, values: &[&str]) {
        let script = format!(
            "document.querySelectorAll('{form} input').forEach((it, at) => it.value = {}[at]); \
             document.querySelector('{form} button').click()",
            json!(values)
        );
        self.evaluate(page, &script);
    }

    /// Waits until the elements that `selector` finds have the texts `expected`.
    #[track_caller]
    fn wait_for(&mut self, page: &Page, selector: &str, expected: &[&str], limit: Duration) {
        let script =
            format!("[...document.querySelectorAll('{selector}')].map(it => it.textContent)");
        let started_at = Instant::now();
        loop {
            let texts = self.evaluate(page, &script);
            if texts == json!(expected) {
                return;
            }
            assert!(started_at.elapsed() < limit, "{selector} is {texts}, not {expected:?}");
            std::thread::sleep(Duration::from_millis(20));
        }
    }
}

#[test]
#[ignore = "needs Chromium"]
fn users_on_three_nodes_chat_and_see_who_is_online() {
    const MARKUP: &str = "<img src=x onerror=alert(1)>";
    const LINES: &str = "#lines li:not(.notice)";
    let first = start_node(None);
    let (second, third) = (start_node(Some(&first)), start_node(Some(&first)));
    let mut browser = Browser::start();
    let ann = browser.enter(&first, "tea & cake", "ann");
    let bob = browser.enter(&second, "tea & cake", "bob");
    let cy = browser.enter(&third, "tea & cake", MARKUP);
    let elsewhere = browser.enter(&second, "lobby", "dee");
    for page in [&ann, &bob, &cy] {
        browser.wait_for(page, "#online li", &[MARKUP, "ann", "bob"], TIMEOUT);
    }
    browser.wait_for(&elsewhere, "#online li", &["dee"], TIMEOUT);

    browser.submit(&ann, "#say", &["<b>hi</b>"]);
    for page in [&ann, &bob, &cy] {
        browser.wait_for(page, LINES, &["ann: <b>hi</b>"], TIMEOUT);
    }
    browser.evaluate(&ann, "document.querySelectorAll('.notice').forEach(it => it.remove())");
    drop(third);
    browser.wait_for(&ann, "#online li", &["ann", "bob"], TIMEOUT);
    let gap = "messages may have been missed: another node was out of reach";
    browser.wait_for(&ann, "#lines li", &["ann: <b>hi</b>", gap], TIMEOUT);
    browser.wait_for(&cy, "#online li", &[], TIMEOUT);
    browser.wait_for(&elsewhere, LINES, &[], TIMEOUT);
}
