//! Catalogs on disk, so that discovery needs no backend to run.

use std::path::PathBuf;
use std::sync::Once;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::catalog::Listing;
use crate::client::Route;
use crate::config::{Definition, Paths};
use crate::json::Json;
use crate::os::files;

#[derive(Serialize, Deserialize)]
struct Cached {
    route: Route,
    instructions: Option<String>,
    tools: Vec<Json>,
    gap: Option<String>,
    malformed: Option<String>,
}

fn path(paths: &Paths, definition: &Definition) -> PathBuf {
    paths
        .cache
        .join("catalogs")
        .join(format!("{}.json", &definition.catalog_key[..32]))
}

/// Returns the cached listing and the route that worked.
/// A file that cannot be read counts as absent.
pub fn load(paths: &Paths, definition: &Definition) -> Option<(Listing, Route)> {
    let cached: Cached =
        serde_json::from_str(&std::fs::read_to_string(path(paths, definition)).ok()?).ok()?;
    Some((
        Listing {
            malformed: cached.malformed,
            ..Listing::new(cached.instructions, cached.tools, cached.gap)
        },
        cached.route,
    ))
}

pub fn save(paths: &Paths, definition: &Definition, listing: &Listing, route: Route) {
    // Each edit and each rotated token leaves a file behind.
    static PRUNED: Once = Once::new();
    let path = path(paths, definition);
    PRUNED.call_once(|| {
        files::prune(
            &path.with_file_name(""),
            |_| true,
            Duration::from_secs(90 * 24 * 3600),
            512 << 20,
        )
    });
    let cached = Json::of(&Cached {
        route,
        instructions: listing.instructions.clone(),
        tools: listing.definitions(),
        gap: listing.gap.clone(),
        malformed: listing.malformed.clone(),
    });
    // A server may quote its own settings in a description. Such a catalog stays in memory.
    if definition.secrets.appear_in(cached.as_str()) {
        let _ = std::fs::remove_file(path);
    } else if let Err(error) = files::replace(&path, cached.as_str().as_bytes(), files::Keep::Cache)
    {
        tracing::warn!(server = definition.server, %error, "the catalog was not cached");
    }
}
