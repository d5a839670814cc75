//! The `store` command, which opens the store of durable entities itself and needs no running node.

use std::path::PathBuf;

use airside_durable::{AdminError, DurableSettings, StoreAdmin};
use serde::Serialize;

use super::args::STANDALONE;
use super::exit::{CliError, print_line};
use super::store_args::{StoreArgs, StoreCommand};
use super::table;

pub(super) async fn store(args: &StoreArgs) -> Result<(), CliError> {
    let config = args.config()?;
    let standalone = config.get::<PathBuf>(STANDALONE)?.filter(|it| !it.as_os_str().is_empty());
    let location = DurableSettings::store_location(&config, standalone.as_deref())?;
    let location = location.ok_or(CliError::Usage(
        "name the store with --store, --standalone, --config or AIRSIDE_STORE".into(),
    ))?;
    if args.command.writes() {
        print_line(format_args!("In {location}:"));
    }
    let outcome = match StoreAdmin::open(&location).await {
        Ok(admin) => execute(&admin, &args.command, args.json).await,
        Err(error) => Err(error.into()),
    };
    outcome.map_err(|error| CliError::failed(format_args!("{location}: {error}")))
}

async fn execute(
    admin: &StoreAdmin,
    command: &StoreCommand,
    as_json: bool,
) -> Result<(), AdminError> {
    match command {
        StoreCommand::Show { entity_type, id } => {
            print_json(&admin.state(entity_type, id.as_deref()).await?)
        }
        StoreCommand::Messages => {
            print_rows(
                as_json,
                admin.backlogs().await?,
                ["TYPE", "WAITING", "OLDEST", "DEAD LETTERS"],
                |it| {
                    let oldest =
                        if it.messages == 0 { "-".to_owned() } else { seconds(it.oldest_seconds) };
                    [it.entity_type, it.messages.to_string(), oldest, it.dead_letters.to_string()]
                },
            );
        }
        StoreCommand::DeadLetters => {
            print_rows(
                as_json,
                admin.dead_letters().await?,
                ["KEY", "TYPE", "ID", "AGE", "CAUSE"],
                |it| [it.key, it.entity_type, it.id, seconds(it.age_seconds), it.cause],
            );
        }
        StoreCommand::Retry { keys } => {
            for key in keys {
                admin.retry_dead_letter(key).await?;
                print_line(format_args!("{key} is a stored message again."));
            }
        }
        StoreCommand::Drop { keys } => {
            for key in keys {
                admin.drop_dead_letter(key).await?;
                print_line(format_args!("{key} is deleted."));
            }
        }
        StoreCommand::Projections => {
            print_rows(
                as_json,
                admin.projections().await?,
                ["PROJECTION", "SOURCE", "LAG"],
                |it| [it.name, it.source, it.lag.to_string()],
            );
        }
        StoreCommand::ForgetProjection { name } => {
            admin.forget_projection(name).await?;
            print_line("The projection's positions and view are deleted.");
        }
        StoreCommand::Adopt => {
            admin.adopt().await?;
            print_line("The store now belongs to the next cluster that uses it.");
        }
    }
    Ok(())
}

fn seconds(seconds: f64) -> String {
    format!("{seconds:.0}s")
}

fn print_json(report: &impl Serialize) {
    print_line(serde_json::to_string_pretty(report).expect("every key in a report is a text"));
}

fn print_rows<R: Serialize, const N: usize>(
    as_json: bool,
    rows: Vec<R>,
    headings: [&str; N],
    cells: impl Fn(R) -> [String; N],
) {
    if as_json {
        print_json(&rows);
    } else {
        table::print(headings, rows.into_iter().map(cells));
    }
}
