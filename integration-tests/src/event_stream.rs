//! A client of a topic's server-sent events.

use std::io::{BufRead, BufReader, Lines};

use ureq::BodyReader;

/// The events of one `GET /topics/NAME`. Dropping it hangs up.
pub struct EventStream(Lines<BufReader<BodyReader<'static>>>);

impl EventStream {
    pub(crate) fn new(body: ureq::Body) -> Self {
        assert_eq!(body.mime_type(), Some("text/event-stream"));
        Self(BufReader::new(body.into_reader()).lines())
    }
}

/// Each item is the name of an event and its data.
impl Iterator for EventStream {
    type Item = (String, String);

    fn next(&mut self) -> Option<Self::Item> {
        let mut field = |name: &str| {
            self.0.by_ref().map(Result::unwrap).find_map(|it| Some(it.strip_prefix(name)?.into()))
        };
        Some((field("event: ")?, field("data: ")?))
    }
}
