//! The shared options, resolved once, and where they send a request.

use std::cell::OnceCell;
use std::path::Path;
use std::sync::Arc;

use super::dialogue::Dialogue;
use super::shared::SharedArgs;
use crate::api::{
    Caller, Code, Delivery, Error, Reply, Report, Request, Restriction, Result, Step,
};
use crate::backend::no_config;
use crate::config::store::Stored;
use crate::config::targets::{LOCAL, Origin, Target, Targets};
use crate::config::{self, Paths, clients, project};
use crate::engine::Engine;
use crate::engine::source::Source;
use crate::os;
use crate::remote::{Remote, discovery};
use crate::render::{Place, Voice};
use crate::runtime::connect::{self, Listener};
use crate::sync::in_background;
use crate::text::shell_word;

pub struct Invocation {
    /// As typed. Commands that store a URL, tags or a policy take them from here, not from variables.
    pub flags: SharedArgs,
    /// With the variables filled in.
    options: SharedArgs,
    pub paths: Paths,
    pub restriction: Restriction,
    destination: OnceCell<Result<Destination>>,
}

#[derive(Clone)]
pub enum Destination {
    Runtime,
    InProcess,
    Remote(Box<Target>),
}

impl Invocation {
    pub fn new(flags: SharedArgs) -> Result<Self> {
        let options = flags.clone().with_variables();
        let paths = Paths::new(options.config_dir.as_deref(), options.config.as_deref())?;
        Ok(Self {
            restriction: options.restriction()?,
            flags,
            options,
            paths,
            destination: OnceCell::new(),
        })
    }

    pub fn caller(&self) -> Result<Caller> {
        Ok(Caller::local(
            config::current_environment()?,
            self.restriction.clone(),
        ))
    }

    pub fn destination(&self) -> Result<Destination> {
        self.destination
            .get_or_init(|| self.find_destination())
            .clone()
    }

    fn find_destination(&self) -> Result<Destination> {
        let (options, paths) = (&self.options, &self.paths);
        let remote = |target: Target| Ok(Destination::Remote(target.into()));
        match (&options.url, &options.context) {
            (Some(_), Some(_)) => {
                return Err(Code::TargetSelectorConflict
                    .because("--url and --context cannot be combined.")
                    .advice("Drop one of them."));
            }
            (Some(url), None) => {
                return remote(discovery::at_url(
                    url,
                    std::env::var("TOOLSPAN_TOKEN")
                        .ok()
                        .filter(|token| !token.is_empty()),
                    paths,
                )?);
            }
            // Naming a config file says which servers are meant.
            (None, None) if options.config.is_some() => {}
            (None, context) => {
                let mut targets = Targets::read(paths)?;
                if let Some(name) = context
                    .clone()
                    .or(targets.current.take())
                    .filter(|name| name != LOCAL)
                {
                    return remote(Target::new(
                        Origin::Context(name.clone()),
                        targets.named(&name)?.clone(),
                    )?);
                }
            }
        }
        if options.no_runtime {
            return Ok(Destination::InProcess);
        }
        if options.config.is_none() {
            let default = clients::one_mcp_directory()
                .filter(|_| options.config_dir.is_none() && !paths.file.exists());
            for directory in [Some(paths.home.clone()), default].into_iter().flatten() {
                if let Some(target) = discovery::in_directory(&directory, paths)?
                    && connect::status(paths)?.is_none()
                {
                    return remote(target);
                }
            }
        }
        Ok(Destination::Runtime)
    }

    /// An engine in this process, over the destination's tools.
    pub fn own_engine(&self, caller: &Caller) -> Result<Arc<Engine>> {
        let Destination::Remote(target) = self.destination()? else {
            return Ok(Engine::local(&self.paths));
        };
        let remote = Remote::new(*target, caller, self.options.cli_session_cache_path.clone())?;
        Ok(Engine::new(
            Source::Remote(remote.into()),
            self.paths.clone(),
        ))
    }

    pub fn ask(&self, request: Request) -> Result<Reply> {
        let caller = self.caller()?;
        match self.destination()? {
            Destination::Runtime
                if !self.paths.file.exists()
                    && !caller
                        .environment
                        .directory()
                        .join(project::SERVERS_FILE)
                        .exists() =>
            {
                Err(no_config(&self.paths))
            }
            Destination::Runtime => {
                os::exit_on_interrupt();
                connect::ask(&self.paths, caller, request, &mut Dialogue::default())
            }
            Destination::InProcess | Destination::Remote(_) => {
                ask_in_process(&self.own_engine(&caller)?, caller, request)
            }
        }
    }

    pub fn report<T: TryFrom<Report>>(&self, request: Request) -> Result<T> {
        self.ask(request)?.into_report()
    }

    /// The options that name the config, as arguments for another toolspan.
    pub fn config_arguments(&self) -> Vec<String> {
        let path = |path: &Path| path.display().to_string();
        let directory = self
            .options
            .config_dir
            .iter()
            .flat_map(|_| ["--config-dir".into(), path(&self.paths.home)]);
        directory
            .chain(
                self.options
                    .config
                    .iter()
                    .flat_map(|_| ["--config".into(), path(&self.paths.file)]),
            )
            .collect()
    }

    /// The options that choose the runtime and the view, likewise.
    pub fn arguments(&self) -> Vec<String> {
        let mut words = self.config_arguments();
        match self.destination.get().and_then(|found| found.as_ref().ok()) {
            Some(Destination::Remote(target)) => match &target.origin {
                Origin::Url => words.extend(["--url".into(), target.record.url.clone()]),
                Origin::Context(name) => words.extend(["--context".into(), name.clone()]),
                Origin::Discovered => {}
            },
            _ if self.options.context.as_deref() == Some(LOCAL) => {
                words.extend(["--context".into(), LOCAL.into()])
            }
            _ => {}
        }
        words.extend(self.restriction.parameters().flat_map(as_flag));
        words
    }

    /// The shared options that came from variables, for a toolspan that will not see those.
    pub fn implied_arguments(&self) -> Vec<String> {
        let (typed, typed_restriction) =
            (&self.flags, self.flags.restriction().unwrap_or_default());
        let config = self.config_arguments();
        let config = config.chunks(2).filter(|pair| {
            if pair[0] == "--config" {
                typed.config.is_none()
            } else {
                typed.config_dir.is_none()
            }
        });
        let restriction = self.restriction.parameters().filter(|parameter| {
            !typed_restriction
                .parameters()
                .any(|typed| typed == *parameter)
        });
        config
            .flatten()
            .cloned()
            .chain(restriction.flat_map(as_flag))
            .collect()
    }

    pub fn voice(&self) -> Voice {
        let place = match self.destination.get() {
            Some(Ok(Destination::Remote(target))) if target.origin == Origin::Url => Place::Url,
            Some(Ok(Destination::Remote(_))) => Place::Context,
            _ => Place::Local,
        };
        let quoted = |words: Vec<String>| {
            words
                .iter()
                .map(|word| format!(" {}", shell_word(word)))
                .collect()
        };
        Voice::Shell {
            view: quoted(self.arguments()),
            config: quoted(self.config_arguments()),
            place,
        }
    }
}

fn as_flag((name, value): (&str, &str)) -> impl Iterator<Item = String> {
    [format!("--{name}")]
        .into_iter()
        .chain((name != "read-only").then(|| value.into()))
}

pub fn ask_in_process(engine: &Arc<Engine>, caller: Caller, request: Request) -> Result<Reply> {
    let delivery = matches!(request, Request::Run(_)).then_some(Delivery::Unknown);
    let conversation = async {
        let (mut running, mut dialogue) =
            (engine.start(&caller.into(), request), Dialogue::default());
        loop {
            match running.step().await {
                Step::Done(reply) => return *reply,
                Step::Event(event) => dialogue.event(event),
                Step::Ask(question, answer) => {
                    dialogue = Dialogue::default();
                    if let Some(given) =
                        in_background(|| Dialogue::default().answer(question)).await
                    {
                        let _ = answer.send(given);
                    }
                }
            }
        }
    };
    os::block_on(async {
        let reply = tokio::select! {
            biased;
            () = os::stop_signal() => Err(Error { delivery, ..Code::Interrupted.because("Interrupted.") }),
            reply = conversation => reply,
        };
        engine.shut_down().await;
        reply
    })
}
