//! What the engine replies. The reports are the JSON of `--format json` and of REST.

use std::collections::BTreeMap;

use serde::{Deserialize, Deserializer, Serialize};

use super::{Coverage, Error, Output, Result, Safety, Saved, State, Status, Summary};
use crate::json::Json;

/// What a request that succeeded gives back.
#[derive(Debug)]
pub enum Reply {
    /// toolspan's own account of servers, tools or a dry run.
    Report(Report),
    /// What a server returned for a call or a read. A tool's own error is one too.
    Output(Output),
}

impl Reply {
    /// Returns the report, or the body of one kind of report, such as a [`SearchReport`].
    pub fn into_report<T: TryFrom<Report>>(self) -> Result<T> {
        let Self::Report(report) = self else {
            return Err(Self::unexpected());
        };
        report.try_into().map_err(|_| Self::unexpected())
    }

    /// Returns the output of a call or a read.
    pub fn into_output(self) -> Result<Output> {
        if let Self::Output(output) = self {
            Ok(output)
        } else {
            Err(Self::unexpected())
        }
    }

    fn unexpected() -> Error {
        Error::failed("The runtime answered with something else than was asked for.")
            .command("serve --restart")
    }
}

macro_rules! reports {
    ($($variant:ident($body:ty) = $kind:literal,)*) => {
        /// The reply to a request that calls no tool.
        #[derive(Clone, Debug, Serialize)]
        #[serde(tag = "kind")]
        pub enum Report {
            $(#[serde(rename = $kind)] $variant($body),)*
        }

        $(impl TryFrom<Report> for $body {
            type Error = Report;

            fn try_from(report: Report) -> Result<Self, Report> {
                if let Report::$variant(body) = report { Ok(body) } else { Err(report) }
            }
        })*

        // Serde's own tagged decoding buffers the fields, which raw JSON does not survive.
        impl<'de> Deserialize<'de> for Report {
            fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                let json = Json::deserialize(deserializer)?;
                match json.object().unwrap_or_default().text("kind").as_deref() {
                    $(Some($kind) => serde_json::from_str(json.as_str()).map(Self::$variant),)*
                    _ => Err(serde::de::Error::custom("unknown kind of report")),
                }
                .map_err(serde::de::Error::custom)
            }
        }
    };
}

reports! {
    Servers(ServerList) = "servers",
    Server(ServerReport) = "server",
    Tool(Box<ToolReport>) = "tool",
    Search(SearchReport) = "search",
    Excerpt(Excerpt) = "result",
    Wait(WaitReport) = "wait",
    Names(Names) = "names",
    Tools(ToolList) = "tools",
    ToolPage(ToolPage) = "toolPage",
    DryRun(DryRun) = "dryRun",
    Instances(Instances) = "instances",
    Logs(Logs) = "logs",
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Page {
    pub total_tools: usize,
    pub has_more: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub next_cursor: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ServerList {
    pub servers: Vec<Summary>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub server_instructions: BTreeMap<String, String>,
    #[serde(flatten)]
    pub coverage: Coverage,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ServerReport {
    #[serde(flatten)]
    pub state: State,
    pub instructions: Option<String>,
    pub tools: Vec<Row>,
    #[serde(flatten)]
    pub page: Page,
    #[serde(flatten)]
    pub coverage: Coverage,
}

/// A tool in a list.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Row {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub server: Option<String>,
    pub tool: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub description: Option<String>,
    pub required_args: usize,
    pub optional_args: usize,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub signature: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub safety: Option<Safety>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub has_instructions: Option<bool>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ToolReport {
    pub server: String,
    pub tool: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub description: Option<String>,
    pub input_schema: Json,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub output_schema: Option<Json>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub annotations: Option<Json>,
    pub required_args: Vec<Arg>,
    pub optional_args: Vec<Arg>,
    pub examples: Vec<Json>,
    pub signature: String,
    pub safety: Safety,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Arg {
    pub name: String,
    pub required: bool,
    pub r#type: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub description: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub default_value: Option<Json>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub enum_values: Option<Json>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct SearchReport {
    pub search: String,
    pub glob: bool,
    pub include_descriptions: bool,
    pub show_descriptions: bool,
    /// Absent for literal and glob matches, which are in name order.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ranking: Option<Ranking>,
    pub tools: Vec<Row>,
    #[serde(flatten)]
    pub page: Page,
    #[serde(flatten)]
    pub coverage: Coverage,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Ranking {
    Lexical,
    Semantic,
}

/// A page of a saved result, or of what `match` or `select` found in it.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Excerpt {
    pub saved: Saved,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub matches: Option<usize>,
    pub text: String,
    pub has_more: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub next_cursor: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct WaitReport {
    pub servers: Vec<Summary>,
    pub waited_ms: u64,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Names {
    pub servers: Vec<String>,
    pub read_only: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ToolList {
    pub servers: Vec<ServerTools>,
    /// Changes whenever a visible tool does.
    pub inventory: String,
    #[serde(flatten)]
    pub coverage: Coverage,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ToolPage {
    pub tools: Vec<ListedTool>,
    /// The servers that have a matching tool, on this page or another.
    pub servers: Vec<String>,
    pub page: Page,
    pub coverage: Coverage,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ListedTool {
    pub server: String,
    pub tags: Vec<String>,
    pub definition: Json,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ServerTools {
    pub server: String,
    pub tags: Vec<String>,
    pub instructions: Option<String>,
    /// MCP tool definitions.
    pub tools: Vec<Json>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct DryRun {
    pub server: String,
    pub tool: String,
    pub arguments: Json,
    pub needs_confirmation: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Instances {
    pub instances: Vec<InstanceRow>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct InstanceRow {
    pub server: String,
    pub instance: String,
    pub status: Status,
    pub pid: Option<u32>,
    pub protocol: Option<String>,
    pub starts: u32,
    pub calls: u64,
    pub directory: Option<String>,
    pub error: Option<String>,
}

impl InstanceRow {
    /// The row of a server that has no instance to describe.
    pub fn new(server: &str, status: Status, error: Option<String>) -> Self {
        Self {
            server: server.into(),
            instance: String::new(),
            status,
            pid: None,
            protocol: None,
            starts: 0,
            calls: 0,
            directory: None,
            error,
        }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Logs {
    pub lines: Vec<String>,
    /// Where to continue from.
    pub end: u64,
}
