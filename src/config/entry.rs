//! One server as the config describes it, before any variable is filled in.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Deserializer, Serialize};
use serde_json::Value;

use super::{MASK, secrets, variables};

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Entry {
    pub r#type: Option<TransportKind>,
    pub command: Option<String>,
    pub args: Vec<Word>,
    pub cwd: Option<String>,
    pub env: Env,
    pub env_file: Option<String>,
    pub inherit_parent_env: bool,
    pub env_filter: Vec<String>,
    pub stderr: Option<Word>,
    pub url: Option<String>,
    pub headers: BTreeMap<String, Word>,
    pub oauth: OAuth,
    pub protocol: Protocol,
    pub tags: Vec<String>,
    /// A boolean, or a template that renders one.
    pub disabled: Option<Word>,
    pub disabled_tools: Vec<String>,
    pub enabled_tools: Option<Vec<String>>,
    pub read_only_tools: Vec<String>,
    pub tool_description_overrides: BTreeMap<String, String>,
    pub instruction_override: Option<String>,
    pub validate: Option<bool>,
    connection_timeout: Option<u64>,
    request_timeout: Option<u64>,
    timeout: Option<u64>,
    deadline: Option<u64>,
    idle_timeout: Option<u64>,
    pub template: TemplateOptions,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum TransportKind {
    #[serde(alias = "local")]
    Stdio,
    #[serde(
        alias = "streamable-http",
        alias = "streamable_http",
        alias = "streamableHttp",
        alias = "streamablehttp",
        alias = "remote"
    )]
    Http,
    Sse,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Protocol {
    #[default]
    Auto,
    Legacy,
    Modern,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct OAuth {
    pub client_id: Option<String>,
    pub client_secret: Option<String>,
    pub client_metadata_url: Option<String>,
    pub scopes: Vec<String>,
    pub redirect_url: Option<String>,
    pub grant_type: Grant,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Grant {
    #[default]
    AuthorizationCode,
    ClientCredentials,
}

impl OAuth {
    pub fn needs_no_person(&self) -> bool {
        self.grant_type == Grant::ClientCredentials
    }
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct TemplateOptions {
    pub shareable: Option<bool>,
    pub per_client: bool,
    pub idle_timeout: Option<u64>,
    pub max_instances: Option<usize>,
}

/// A string, which people also write as a number or a boolean.
#[derive(Clone, Debug)]
pub struct Word(pub String);

impl<'de> Deserialize<'de> for Word {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        match Value::deserialize(deserializer)? {
            Value::String(text) => Ok(Self(text)),
            scalar @ (Value::Number(_) | Value::Bool(_)) => Ok(Self(scalar.to_string())),
            _ => Err(serde::de::Error::custom("expected a string")),
        }
    }
}

/// Variables to set, where one without a value is copied from the caller.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(from = "EnvForm")]
pub struct Env(pub BTreeMap<String, Option<String>>);

#[derive(Deserialize)]
#[serde(
    untagged,
    expecting = "expected an object of strings, or a list of KEY=VALUE"
)]
enum EnvForm {
    Map(BTreeMap<String, Option<Word>>),
    List(Vec<String>),
}

impl From<EnvForm> for Env {
    fn from(form: EnvForm) -> Self {
        let split = |item: &String| match item.split_once('=') {
            Some((name, value)) => (name.into(), Some(value.into())),
            None => (item.clone(), None),
        };
        Self(match form {
            EnvForm::Map(map) => map
                .into_iter()
                .filter_map(|(name, value)| Some((name, Some(value?.0))))
                .collect(),
            EnvForm::List(list) => list.iter().map(split).collect(),
        })
    }
}

impl Entry {
    pub fn connection_timeout(&self) -> Duration {
        Duration::from_millis(
            self.connection_timeout
                .or(self.timeout)
                .filter(|ms| *ms > 0)
                .unwrap_or(60_000),
        )
    }

    pub fn request_timeout(&self) -> Duration {
        Duration::from_millis(
            self.request_timeout
                .or(self.timeout)
                .filter(|ms| *ms > 0)
                .unwrap_or(60_000),
        )
    }

    /// How long a call may take in all, whatever progress it reports. Zero means no limit.
    pub fn deadline(&self) -> Option<Duration> {
        self.deadline
            .filter(|ms| *ms > 0)
            .map(Duration::from_millis)
    }

    pub fn idle_timeout(&self, default: Duration) -> Duration {
        match self.template.idle_timeout.or(self.idle_timeout) {
            Some(0) => Duration::MAX,
            given => given.map_or(default, Duration::from_millis),
        }
    }

    /// What it starts or connects to, without its secrets.
    pub fn summary(&self) -> String {
        let words: Vec<_> = self
            .command
            .iter()
            .chain(&self.url)
            .cloned()
            .chain(self.args.iter().map(|word| word.0.clone()))
            .collect();
        let hidden = |value: Option<&String>| {
            value
                .filter(|value| variables::is_only_reference(value))
                .map_or(MASK.into(), Clone::clone)
        };
        let env = self
            .env
            .0
            .iter()
            .map(|(name, value)| format!("{name}={}", hidden(value.as_ref())));
        let headers = self
            .headers
            .iter()
            .map(|(name, value)| format!("[{name}: {}]", hidden(Some(&value.0))));
        env.chain(secrets::masked_words(&words))
            .chain(headers)
            .collect::<Vec<_>>()
            .join(" ")
    }

    pub fn check(&self) -> Result<(), &'static str> {
        match (self.r#type, &self.command, &self.url) {
            (None, Some(_), Some(_)) => Err("it has both `command` and `url`"),
            (None, None, None) => Err("it needs a `command` or a `url`"),
            (Some(TransportKind::Stdio), None, _) => Err("a stdio server needs a `command`"),
            (Some(TransportKind::Http | TransportKind::Sse), _, None) => {
                Err("a remote server needs a `url`")
            }
            _ => Ok(()),
        }
    }
}
