//! Where tasks and actors run.

use crate::dispatch::Dispatchers;
pub use crate::dispatch::inline::forbid_on_this_thread as forbid_inline_turns;
pub use crate::dispatch::{SimulatedSpawner, TaskSpawner};
use crate::{ActorSystem, Config, ConfigError, Extensions};

/// Starts a system that runs every actor on `task_spawner`, with randomness from `seed`.
pub fn start_single_runtime(
    name: &str,
    config: &Config,
    extensions: Extensions,
    task_spawner: TaskSpawner,
    seed: u64,
) -> Result<ActorSystem, ConfigError> {
    ActorSystem::start_on(name, config, extensions, Dispatchers::single_runtime(task_spawner), seed)
}

/// Returns the default executor of `system`.
pub fn default_spawner(system: &ActorSystem) -> TaskSpawner {
    system.shared().internal.task_spawner.clone()
}
