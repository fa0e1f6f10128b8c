//! The options that say who changes an application, and why.

use weir_runtime::deployment_log::intervention::Attribution;

/// The most characters of each text. The deployment log keeps them for ever.
const MOST_CHARACTERS: usize = 1000;

/// The options that `weir deployments` later shows.
#[derive(clap::Args, Default)]
#[group(id = "attribution")]
pub struct Options {
    /// Why, for `weir deployments`
    #[arg(long, short, value_name = "TEXT", value_parser = bounded)]
    message: Option<String>,
    /// Who, for `weir deployments` [default: the system's user]
    #[arg(long, value_name = "NAME", value_parser = bounded, env = "WEIR_AUTHOR", hide_env_values = true)]
    author: Option<String>,
}

impl Options {
    pub fn attribution(&self) -> Attribution {
        let given = |text: &Option<String>| text.clone().filter(|text| !text.is_empty());
        Attribution {
            author: given(&self.author).or_else(|| whoami::username().ok()),
            message: given(&self.message),
        }
    }
}

fn bounded(text: &str) -> Result<String, String> {
    match text.trim() {
        text if text.chars().count() <= MOST_CHARACTERS => Ok(text.into()),
        _ => Err(format!("it may have at most {MOST_CHARACTERS} characters")),
    }
}
