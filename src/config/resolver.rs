//! Fills in an entry's templates, variables and paths for one caller.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde_json::Value;

use super::definition::Variables;
use super::variables::{self, Reference};
use super::{
    Definition, Entry, Launch, Process, Secrets, Server, TransportKind, Web, dotenv, environment,
    paths, template,
};
use crate::api::{Code, Environment, Result, ServerType};
use crate::id;
use crate::json::Json;
use crate::os::{Stamps, files};

/// Resolves the servers of one caller.
pub struct Resolver<'a> {
    environment: &'a Environment,
    /// What templates can refer to.
    context: Value,
    dotenv: Variables,
    ambient: Variables,
    message_limit: usize,
    programs: HashMap<(String, String, PathBuf), PathBuf>,
    /// Every file that a definition was read from.
    pub stamps: Stamps,
}

impl<'a> Resolver<'a> {
    pub fn new(
        environment: &'a Environment,
        dotenv: &Path,
        context: Value,
        message_limit: usize,
        mut stamps: Stamps,
    ) -> Result<Self> {
        stamps.add(dotenv);
        // A Python virtual environment is often a folder called `.env`.
        let text = if dotenv.is_dir() {
            None
        } else {
            files::read_text(dotenv)?
        };
        let dotenv = text.map(|text| dotenv::parse(&text)).unwrap_or_default();
        Ok(Self {
            environment,
            context,
            dotenv,
            ambient: environment::ambient(&environment.variables),
            message_limit,
            programs: HashMap::new(),
            stamps,
        })
    }

    /// Nothing, for a server that is disabled.
    pub fn resolve(&mut self, server: &Server) -> Result<Option<Definition>> {
        if server.is_switched_off {
            return Ok(None);
        }
        let entry = server.entry.as_ref().map_err(Clone::clone)?;
        let filler = Filler {
            resolver: self,
            server,
            entry,
            secrets: Secrets::default(),
            child_env: Variables::new(),
        };
        let invalid = |reason| Code::ConfigInvalid.because(format!("{}: {reason}.", server.place));
        filler.definition().map_err(|reason| {
            invalid(reason)
                .advice("Supply that, or correct the entry. The next request picks it up.")
        })
    }

    fn find_program(&mut self, command: &str, search_path: &str, directory: &Path) -> PathBuf {
        if command.starts_with('~') {
            return paths::anchored(command, directory);
        }
        let find = || {
            which::which_in(command, Some(search_path), directory)
                .unwrap_or_else(|_| command.into())
        };
        self.programs
            .entry((command.into(), search_path.into(), directory.into()))
            .or_insert_with(find)
            .clone()
    }
}

/// Fills in one entry, noting the secrets that go into it.
struct Filler<'r, 'a> {
    resolver: &'r mut Resolver<'a>,
    server: &'r Server,
    entry: &'r Entry,
    secrets: Secrets,
    /// A command line can refer to the child's own variables.
    child_env: Variables,
}

type Filled<T> = Result<T, String>;

impl Filler<'_, '_> {
    fn definition(mut self) -> Filled<Option<Definition>> {
        let entry = self.entry;
        let disabled = entry
            .disabled
            .as_ref()
            .map(|word| self.render(&word.0))
            .transpose()?;
        if disabled
            .is_some_and(|word| ["true", "1", "yes"].contains(&word.trim().to_lowercase().as_str()))
        {
            return Ok(None);
        }
        let mut ambient = self.resolver.ambient.clone();
        let (launch, directory) = match (&entry.command, entry.r#type) {
            (Some(command), None | Some(TransportKind::Stdio)) => {
                ambient.retain(|name, _| environment::passes_filter(&entry.env_filter, name));
                let process = self.process(command, &ambient)?;
                (Launch::Process(process.clone()), Some(process.directory))
            }
            _ => (Launch::Web(self.web()?), None),
        };
        for proxy in ambient
            .values()
            .filter_map(|value| url::Url::parse(value).ok())
        {
            self.secrets.add_from_url(&proxy);
        }
        let is_per_client = entry.template.per_client || entry.template.shareable == Some(false);
        let client = self
            .resolver
            .environment
            .client
            .as_ref()
            .filter(|_| is_per_client);
        let catalog_key = id::sha256_hex(
            Json::of(&(
                &self.server.name,
                &launch,
                entry.protocol,
                &entry.env_filter,
            ))
            .as_str(),
        );
        let minutes = if self.server.kind == ServerType::Template {
            5
        } else {
            30
        };
        Ok(Some(Definition {
            server: self.server.name.clone(),
            key: id::sha256_hex(
                Json::of(&(
                    &catalog_key,
                    directory.map(|path| path.display().to_string()),
                    client,
                ))
                .as_str(),
            ),
            catalog_key,
            launch,
            protocol: entry.protocol,
            connection_timeout: entry.connection_timeout(),
            idle_timeout: entry.idle_timeout(Duration::from_secs(minutes * 60)),
            message_limit: self.resolver.message_limit,
            max_instances: entry.template.max_instances.filter(|most| *most > 0),
            ambient,
            secrets: self.secrets,
        }))
    }

    fn process(&mut self, command: &str, ambient: &Variables) -> Filled<Process> {
        let entry = self.entry;
        let env = self.environment()?;
        self.child_env = ambient.clone().into_iter().chain(env.clone()).collect();
        let directory = match &entry.cwd {
            Some(cwd) => paths::anchored(&self.fill(cwd)?, &self.server.base),
            None => self.resolver.environment.directory().into(),
        };
        let args: Vec<_> = entry
            .args
            .iter()
            .map(|arg| self.fill(&arg.0))
            .collect::<Filled<_>>()?;
        self.secrets.add_from_arguments(&args);
        let command = self.fill(command)?;
        let is_path = |(name, _): &(&String, &String)| name.eq_ignore_ascii_case("PATH");
        let search_path = env
            .iter()
            .find(is_path)
            .or(self.resolver.environment.variables.iter().find(is_path))
            .map_or("", |(_, value)| value)
            .to_owned();
        let program = self
            .resolver
            .find_program(&command, &search_path, &directory);
        let keeps_stderr = entry.stderr.as_ref().is_none_or(|mode| mode.0 != "ignore");
        Ok(Process {
            program,
            args,
            env,
            keeps_stderr,
            directory,
        })
    }

    fn environment(&mut self) -> Filled<Variables> {
        let (entry, environment) = (self.entry, self.resolver.environment);
        let mut env = Variables::new();
        if entry.inherit_parent_env {
            let is_inherited = |name: &String| {
                !self.resolver.ambient.contains_key(name)
                    && environment::passes_filter(&entry.env_filter, name)
            };
            env.extend(
                environment
                    .variables
                    .clone()
                    .into_iter()
                    .filter(|(name, _)| is_inherited(name)),
            );
            self.secrets.add_from_arguments(
                &env.iter()
                    .map(|(name, value)| format!("{name}={value}"))
                    .collect::<Vec<_>>(),
            );
        }
        let mut own = Variables::new();
        if let Some(file) = &entry.env_file {
            let file = self.fill(file)?;
            own = dotenv::parse(
                &self
                    .read_file(&file)
                    .ok_or_else(|| format!("its envFile {file} cannot be read"))?,
            );
        }
        for (name, value) in &entry.env.0 {
            let value = match value {
                Some(value) => Some(self.fill(value)?),
                None => self.variable(name),
            };
            own.extend(value.map(|value| (name.clone(), value)));
        }
        own.values().for_each(|value| self.secrets.add(value));
        env.extend(own);
        Ok(env)
    }

    fn web(&mut self) -> Filled<Web> {
        let entry = self.entry;
        let url = url::Url::parse(&self.fill(entry.url.as_deref().unwrap_or_default())?).ok();
        let url = url
            .filter(|url| matches!(url.scheme(), "http" | "https"))
            .ok_or("its `url` must be a whole http:// or https:// address")?;
        self.secrets.add_from_url(&url);
        let mut headers = Variables::new();
        for (name, value) in &entry.headers {
            let value = self.fill(&value.0)?;
            self.secrets.add(&value);
            if !value.is_empty() {
                headers.insert(name.clone(), value.trim().into());
            }
        }
        let mut oauth = entry.oauth.clone();
        let optional = [
            &mut oauth.client_id,
            &mut oauth.client_secret,
            &mut oauth.redirect_url,
            &mut oauth.client_metadata_url,
        ];
        for text in optional.into_iter().flatten().chain(&mut oauth.scopes) {
            *text = self.fill(text)?;
        }
        if let Some(secret) = &oauth.client_secret {
            self.secrets.add(secret);
        }
        Ok(Web {
            url,
            transport: entry.r#type,
            headers,
            oauth,
        })
    }

    fn render(&self, text: &str) -> Filled<String> {
        match self.server.kind {
            ServerType::Template => template::render(text, &self.resolver.context),
            ServerType::External => Ok(text.into()),
        }
    }

    fn fill(&mut self, text: &str) -> Filled<String> {
        let rendered = self.render(text)?;
        match variables::expand(&rendered, |reference| self.look_up(reference)) {
            Ok(filled) => Ok(filled.replace(template::INERT_DOLLAR, "$")),
            Err(Reference::Variable(name)) if self.is_kept_from_child(name) => {
                Err(format!("its envFilter keeps the variable {name} from it"))
            }
            Err(Reference::Variable(name)) => Err(format!(
                "the variable {name} is not set. Export it, or add it to .env beside the config"
            )),
            Err(Reference::Input(name)) => Err(format!(
                "it asks for an input. Set the variable {name} in its place"
            )),
            Err(Reference::File(path)) => Err(format!("the file {path} cannot be read")),
        }
    }

    fn look_up(&mut self, reference: &Reference) -> Option<String> {
        let environment = self.resolver.environment;
        let value = match reference {
            Reference::Variable("workspaceFolder") => {
                return Some(environment.directory().display().to_string());
            }
            Reference::Variable("workspaceFolderBasename") => {
                return Some(environment.directory().file_name()?.display().to_string());
            }
            Reference::Variable("userHome") => {
                return Some(std::env::home_dir()?.display().to_string());
            }
            Reference::Variable("PWD") => return Some(environment.cwd.display().to_string()),
            Reference::Variable(name) if self.resolver.ambient.contains_key(*name) => {
                return self.variable(name);
            }
            Reference::Variable(name) => self.variable(name)?,
            Reference::Input(name) => self.variable(name)?,
            Reference::File(path) => self.read_file(path)?.trim().into(),
        };
        self.secrets.add(&value);
        Some(value)
    }

    /// What `envFilter` keeps from a child must not reach it on the command line either.
    fn is_kept_from_child(&self, name: &str) -> bool {
        !self.child_env.is_empty() && !environment::passes_filter(&self.entry.env_filter, name)
    }

    fn variable(&self, name: &str) -> Option<String> {
        let outer = self
            .resolver
            .environment
            .variables
            .get(name)
            .or(self.resolver.dotenv.get(name));
        let outer = outer.filter(|_| !self.is_kept_from_child(name));
        outer.or(self.child_env.get(name)).cloned()
    }

    fn read_file(&mut self, path: &str) -> Option<String> {
        let path = paths::anchored(path, &self.server.base);
        self.resolver.stamps.add(&path);
        files::read_text(&path).ok().flatten()
    }
}
