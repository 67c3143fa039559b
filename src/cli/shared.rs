//! The options that every command takes, and the variables that stand in for them.

use std::path::PathBuf;

use clap::Args;

use crate::api::{Error, Policy, Restriction, Result, Selector};

// clap does not read the variables, since each has two names.
#[derive(Args, Clone, Default)]
#[command(next_help_heading = "Shared options (or TOOLSPAN_* variables)")]
pub struct SharedArgs {
    /// A remote toolspan, 1MCP or MCP endpoint
    #[arg(short, long, global = true)]
    pub url: Option<String>,
    /// A remote named with `target add`, or `local`
    #[arg(long, global = true, value_name = "NAME")]
    pub context: Option<String>,
    /// Only the servers of this preset
    #[arg(short, long, global = true, value_name = "NAME")]
    pub preset: Option<String>,
    /// Only servers whose tags fit, as in (web,db)+!test
    #[arg(
        short = 'f',
        long,
        global = true,
        value_name = "EXPR",
        allow_hyphen_values = true
    )]
    pub tag_filter: Option<String>,
    /// Only servers with any of these tags
    #[arg(long, global = true, value_name = "A,B")]
    pub tags: Vec<String>,
    /// Only tools that match, as in git/*
    #[arg(long, global = true, value_name = "GLOB")]
    pub allow: Vec<String>,
    /// No tools that match
    #[arg(long, global = true, value_name = "GLOB")]
    pub deny: Vec<String>,
    /// Only tools that are marked read-only
    #[arg(long, global = true)]
    pub read_only: bool,
    /// Ask before tools that match, or before all `destructive` ones
    #[arg(long, global = true, value_name = "GLOB")]
    pub confirm: Vec<String>,
    /// The config file, in our format or another client's
    #[arg(short, long, global = true, value_name = "FILE")]
    pub config: Option<PathBuf>,
    /// The config directory
    #[arg(short = 'd', long, global = true, value_name = "DIR")]
    pub config_dir: Option<PathBuf>,
    /// Where to keep a remote's MCP session; may hold {pid} and {scope}
    #[arg(long, global = true, value_name = "PATH", hide_short_help = true)]
    pub cli_session_cache_path: Option<String>,
    /// Do the work in this process, and stop the backends afterwards
    #[arg(long, global = true)]
    pub no_runtime: bool,
}

impl SharedArgs {
    /// A flag outranks the variables of its whole group, so that the two never conflict.
    pub fn with_variables(mut self) -> Self {
        let is_on =
            |name| variable(name).is_some_and(|value| !matches!(value.as_str(), "0" | "false"));
        if self.url.is_none() && self.context.is_none() {
            (self.url, self.context) = (variable("URL"), variable("CONTEXT"));
        }
        if self.preset.is_none() && self.tag_filter.is_none() && self.tags.is_empty() {
            (self.preset, self.tag_filter, self.tags) = (
                variable("PRESET"),
                variable("TAG_FILTER"),
                Vec::from_iter(variable("TAGS")),
            );
        }
        if self.config.is_none() && self.config_dir.is_none() {
            self.config = variable("CONFIG").map(Into::into);
        }
        self.config_dir = self
            .config_dir
            .or_else(|| variable("CONFIG_DIR").map(Into::into));
        self.cli_session_cache_path = self
            .cli_session_cache_path
            .or_else(|| variable("CLI_SESSION_CACHE_PATH"));
        if self.allow.is_empty() {
            self.allow.extend(variable("ALLOW"));
        }
        self.deny.extend(variable("DENY"));
        self.confirm.extend(variable("CONFIRM"));
        self.read_only |= is_on("READ_ONLY");
        self.no_runtime |= is_on("NO_RUNTIME");
        self
    }

    pub fn restriction(&self) -> Result<Restriction> {
        let tags = (!self.tags.is_empty()).then(|| self.tags.join(","));
        let policy = Policy {
            allow: (!self.allow.is_empty()).then(|| self.allow.clone()),
            deny: self.deny.clone(),
            read_only: self.read_only,
            confirm: self.confirm.clone(),
        };
        let policy = policy
            .checked()
            .map_err(|reason| Error::usage(format!("{reason}.")))?;
        let selectors = [
            self.preset.clone().map(Selector::Preset),
            self.tag_filter.clone().map(Selector::TagFilter),
            tags.map(Selector::Tags),
        ];
        Ok(Restriction {
            selector: Selector::only(selectors.into_iter().flatten())?,
            policy,
        })
    }
}

fn variable(name: &str) -> Option<String> {
    ["TOOLSPAN_", "ONE_MCP_"].iter().find_map(|prefix| {
        std::env::var(format!("{prefix}{name}"))
            .ok()
            .filter(|value| !value.is_empty())
    })
}
