//! 1MCP's lazy mode, which hides every tool behind three meta-tools of its own.

use std::time::Duration;

use futures_util::{StreamExt, stream};
use serde_json::json;

use super::{Address, Gateway};
use crate::api::{Code, Delivery, Link, Next, Result, ToolRef, ToolResult};
use crate::catalog::Need;
use crate::client::Outgoing;
use crate::json::{Json, Object};
use crate::limits;
use crate::remote::{QUERY_TIME, Rest, definition_of, one_mcp};

impl Gateway {
    pub(super) async fn list_lazily(
        &self,
        rest: &Rest,
        need: Need<'_>,
        gap: &mut Option<String>,
    ) -> Result<Vec<(Json, ToolRef, Address)>> {
        let mut arguments = Object::default().with("limit", json!(limits::PAGE_ROWS));
        if let Some(server) = need.server() {
            arguments.set("server", server);
        }
        let (mut rows, mut pages) = (Vec::new(), 1..limits::PAGES_PER_LISTING);
        loop {
            let page = self
                .lazy_tool(
                    rest,
                    "tool_list",
                    arguments.to_json(),
                    QUERY_TIME,
                    &Link::closed(),
                )
                .await?;
            rows.extend(one_mcp::rows_of(&page));
            match page.get("nextCursor").filter(|cursor| !cursor.is_null()) {
                Some(cursor)
                    if Some(cursor) != arguments.get("cursor") && pages.next().is_some() =>
                {
                    arguments.set("cursor", cursor.clone())
                }
                unfollowed => {
                    *gap = gap.take().or(unfollowed
                        .map(|_| "its pages do not end, so later tools may be missing".into()));
                    break;
                }
            }
        }
        let described = stream::iter(rows)
            .map(|row| self.describe_lazily(rest, need, row))
            .buffered(16);
        Ok(described.filter_map(std::future::ready).collect().await)
    }

    async fn describe_lazily(
        &self,
        rest: &Rest,
        need: Need<'_>,
        row: Object,
    ) -> Option<(Json, ToolRef, Address)> {
        let reference = ToolRef::new(&row.text("server")?, &row.text("name")?);
        let needs_schema = match need {
            Need::Known | Need::States => false,
            Need::Everything | Need::Server(_) => true,
            Need::Tool(tool) | Need::Call(tool) => *tool == reference,
        };
        let arguments = json!({ "server": reference.server, "toolName": reference.tool }).into();
        let answer = if needs_schema {
            self.lazy_tool(rest, "tool_schema", arguments, QUERY_TIME, &Link::closed())
                .await
                .ok()
        } else {
            None
        };
        let schema = answer
            .and_then(|answer| answer.object("schema"))
            .map(|schema| schema.with("name", reference.tool.as_str()));
        Some((
            definition_of(&schema.unwrap_or(row), "name"),
            reference,
            Address::Lazy,
        ))
    }

    /// 1MCP's meta-tools report a failure inside a successful result.
    pub(super) async fn lazy_tool(
        &self,
        rest: &Rest,
        name: &str,
        arguments: Json,
        timeout: Duration,
        link: &Link,
    ) -> Result<Object> {
        let outcome = ToolResult(
            self.request(rest, Outgoing::call(name, arguments, timeout), link)
                .await?,
        );
        let output = outcome.data().object().unwrap_or_default();
        let Some(error) = output.object("error") else {
            return Ok(output);
        };
        let (code, delivery) = match error.text("type").as_deref() {
            Some("not_found") => (Code::ToolNotFound, Delivery::NotSent),
            Some("validation") => (Code::ValidationFailed, Delivery::NotSent),
            _ => (Code::BackendError, Delivery::Unknown),
        };
        Err(code
            .because(error.text("message").unwrap_or_default())
            .next(Next::ListServers)
            .delivered(delivery))
    }
}
