//! The `airside` binary: a node with the built-in `echo` kind and `counter` entity type.

#[tokio::main]
async fn main() -> std::process::ExitCode {
    airside::App::stock().run().await
}
