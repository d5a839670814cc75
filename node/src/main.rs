//! The stock node, whose routees echo what they are asked.

#[tokio::main]
async fn main() -> std::process::ExitCode {
    airside::App::stock().run().await
}
