//! The whole config as it resolves for one caller, before any selector narrows it.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use super::View;
use super::instance::Instance;
use super::pool::Pool;
use crate::api::{Caller, Code, Environment, Error, Restriction, Result, Selector, ServerType};
use crate::catalog::Rules;
use crate::config::presets::{Preset, Presets};
use crate::config::project::{self, ProjectServers, Rc, Trust};
use crate::config::store::Stored;
use crate::config::{self, Config, Definition, Paths, Resolver, Settings};
use crate::os::Stamps;
use crate::sync::lock;

/// How many combinations of selector and policy are kept for one caller.
const VIEWS: usize = 32;

pub struct Roster {
    pub environment: Arc<Environment>,
    stamps: Stamps,
    settings: Arc<Settings>,
    /// The policies of the config and of the project.
    rules: Rules,
    default_selector: Option<Selector>,
    backends: BTreeMap<String, Arc<Backend>>,
    views: Mutex<Vec<(Caller, Arc<View>)>>,
}

pub struct Backend {
    pub config: config::Server,
    pub plan: Plan,
}

pub enum Plan {
    Disabled,
    Broken(Error),
    Runs(Arc<Definition>, Arc<Instance>),
}

pub fn no_config(paths: &Paths) -> Error {
    let error = Code::ConfigMissing.because(format!(
        "No servers are configured: there is no {}.",
        paths.file.display()
    ));
    error.advice(
        "Run `toolspan import` to take them from your other MCP clients, or `toolspan mcp add NAME -- COMMAND`.",
    )
}

impl Roster {
    pub fn resolve(environment: &Arc<Environment>, pool: &Pool) -> Result<Self> {
        let (paths, root) = (&pool.paths, environment.project.as_deref());
        let project_files = root.into_iter().flat_map(|root| {
            [
                root.join(project::RC_FILE),
                root.join(project::SERVERS_FILE),
                Trust::path(paths),
            ]
        });
        let stamps = Stamps::of(
            [paths.file.clone(), Presets::path(paths)]
                .into_iter()
                .chain(project_files),
        );

        let of_project = root.map_or(Ok(ProjectServers::Absent), |root| {
            project::servers(root, paths)
        })?;
        let (
            Config {
                mut servers,
                settings,
            },
            of_project,
        ) = match (Config::read(&paths.file, root)?, of_project) {
            (own, ProjectServers::Known(of_project)) => (own.unwrap_or_default(), *of_project),
            (Some(own), _) => (own, Config::default()),
            (None, ProjectServers::Untrusted) => {
                return Err(Code::ConfigMissing
                    .because("The only servers are in this project's .mcp.json, which is not trusted yet.")
                    .command("trust"));
            }
            (None, ProjectServers::Absent) => return Err(no_config(paths)),
        };
        // A template belongs to a project, and a project cannot displace the user's own servers.
        servers.retain(|_, server| root.is_some() || server.kind != ServerType::Template);
        for (name, server) in of_project.servers {
            servers.entry(name).or_insert(server);
        }
        let mut rules = Rules::default();
        rules.add_policy(&settings.policy);
        rules.add_policy(&of_project.settings.policy);

        let rc = Rc::read(environment)?;
        let mut resolver = Resolver::new(
            environment,
            &paths.beside_config(".env"),
            rc.context(environment),
            settings.message_limit(),
            stamps,
        )?;
        let mut plan = |config: &config::Server| match resolver.resolve(config) {
            Ok(Some(definition)) => {
                let definition = Arc::new(definition);
                Plan::Runs(definition.clone(), pool.instance(&definition))
            }
            Ok(None) => Plan::Disabled,
            Err(error) => Plan::Broken(error),
        };
        let backends = servers
            .into_iter()
            .map(|(name, config)| {
                (
                    name,
                    Backend {
                        plan: plan(&config),
                        config,
                    }
                    .into(),
                )
            })
            .collect();
        Ok(Self {
            environment: environment.clone(),
            stamps: resolver.stamps,
            settings: settings.into(),
            rules,
            default_selector: rc.selector(),
            backends,
            views: Mutex::default(),
        })
    }

    pub fn is_current(&self) -> bool {
        self.stamps.are_current()
    }

    pub fn instances(&self) -> impl Iterator<Item = &Arc<Instance>> {
        self.backends.values().filter_map(|backend| {
            if let Plan::Runs(_, instance) = &backend.plan {
                Some(instance)
            } else {
                None
            }
        })
    }

    pub fn view(&self, caller: &Caller, pool: &Arc<Pool>) -> Result<Arc<View>> {
        let mut views = lock(&self.views);
        if let Some((.., view)) = views.iter().find(|(known, _)| {
            known.restriction == caller.restriction && known.bounds == caller.bounds
        }) {
            return Ok(view.clone());
        }
        let own = Restriction {
            selector: caller
                .restriction
                .selector
                .clone()
                .or(self.default_selector.clone()),
            ..caller.restriction.clone()
        };
        let mut rules = self.rules.clone();
        for restriction in caller.bounds.iter().chain([&own]) {
            let preset = Preset::selected(restriction.selector.as_ref(), &pool.paths)?;
            let policy = restriction
                .policy
                .clone()
                .checked()
                .map_err(|reason| Error::usage(format!("{reason}.")))?;
            rules.add_preset(&preset);
            rules.add_policy(&policy);
        }
        let visible = self
            .backends
            .values()
            .filter(|backend| rules.shows_server(&backend.config.name, &backend.config.tags))
            .cloned()
            .collect();
        let view = Arc::new(View::new(
            pool.clone(),
            self.settings.clone(),
            rules,
            visible,
        ));
        views.truncate(VIEWS - 1);
        views.insert(0, (caller.clone(), view.clone()));
        Ok(view)
    }
}
