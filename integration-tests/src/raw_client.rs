//! An HTTP client that can be slow, stop halfway, or hang up.

use std::io::{BufRead, BufReader, ErrorKind, Read, Write};
use std::net::TcpStream;

use crate::TIMEOUT;

/// One TCP connection to a node's HTTP API. Dropping it hangs up.
pub struct RawClient(BufReader<TcpStream>);

impl RawClient {
    /// Connects to `address`, and sends nothing.
    pub fn connect(address: &str) -> Self {
        let stream = TcpStream::connect(address).unwrap();
        stream.set_read_timeout(Some(TIMEOUT)).unwrap();
        stream.set_write_timeout(Some(TIMEOUT)).unwrap();
        Self(BufReader::new(stream))
    }

    /// Sends all of `text`.
    #[track_caller]
    pub fn send(mut self, text: &str) -> Self {
        self.0.get_mut().write_all(text.as_bytes()).unwrap();
        self
    }

    /// Sends a whole POST, and does not wait for the response.
    #[track_caller]
    pub fn post(self, path: &str, body: &str) -> Self {
        self.send(&format!("POST {path} HTTP/1.1\r\nContent-Length: {}\r\n\r\n{body}", body.len()))
    }

    /// Reads the head of a response, and returns it in lower case, from the status code on.
    #[track_caller]
    pub fn read_head(&mut self) -> String {
        let mut head = String::new();
        while !head.ends_with("\r\n\r\n") {
            assert_ne!(self.0.read_line(&mut head).unwrap(), 0, "closed after {head:?}");
        }
        head.trim_start_matches("HTTP/1.1 ").to_lowercase()
    }

    /// Reads the head of a response, and returns its status code.
    #[track_caller]
    pub fn read_status(&mut self) -> u16 {
        self.read_head()[..3].parse().unwrap()
    }

    /// Reads until the server closes the connection, and returns the number of bytes.
    #[track_caller]
    pub fn read_until_closed(&mut self) -> usize {
        let mut bytes = Vec::new();
        if let Err(error) = self.0.read_to_end(&mut bytes) {
            assert_eq!(error.kind(), ErrorKind::ConnectionReset);
        }
        bytes.len()
    }
}
