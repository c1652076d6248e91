//! The execution of commands, and the messages that programs such as runjags look for.

use std::collections::HashSet;
use std::fs;
use std::ops::ControlFlow;
use std::path::{Path, PathBuf};

use essaim_data::{ReadOptions, read, read_text};

use super::command::{Command, CommandParser};
use super::dump::{write_file, write_variable};
use super::modules::{JAGS_VERSION, MODULES, ModuleRegistry};
use super::session::Session;
use crate::options::check_range;
use crate::run::LiveModel;
use crate::{Data, Dialect, Error, Model, Options, Progress, VERSION, Watcher};

/// The limit on `run` commands within each other.
const MAX_SCRIPT_DEPTH: usize = 32;

/// Where an [`Interpreter`] sends its messages.
pub trait Console {
    /// Prints a line of the transcript.
    fn print_line(&mut self, line: &str);
    /// Reports something that does not stop the script, such as a reason not to trust the draws.
    fn report_warning(&mut self, warning: &str);
    /// Follows a long command, and may stop it.
    fn report_progress(&mut self, progress: &Progress) -> ControlFlow<()>;
}

/// A compiled model that awaits `initialize`.
struct Compilation {
    model: Model,
    data: Data,
    inits: Vec<Data>,
    checked: LiveModel,
    /// The checksum of the files of initial values that seed a generator.
    seed: Option<u64>,
}

#[derive(Default)]
enum Stage {
    #[default]
    Empty,
    Parsed(Model),
    Compiled(Box<Compilation>),
    Initialized {
        session: Box<Session>,
        is_adaptive: bool,
    },
}

/// Runs the commands of the `jags` program.
pub struct Interpreter<'a> {
    console: &'a mut dyn Console,
    options: Options,
    parser: CommandParser,
    /// The directory that `cd` selected, relative to the process's.
    directory: PathBuf,
    modules: ModuleRegistry,
    data: Data,
    stage: Stage,
    reported_warnings: HashSet<String>,
    script_depth: usize,
}

impl<'a> Interpreter<'a> {
    /// Prints the greeting. `options` apply to every model, apart from those that commands set.
    pub fn new(console: &'a mut dyn Console, options: Options) -> Self {
        // runjags reads the fourth word as the version.
        console.print_line(&format!("Welcome to JAGS {JAGS_VERSION} commands, run by Essaim {VERSION}"));
        let options = Options { dialect: Some(Dialect::Jags), skip_unknown_monitors: true, ..options };
        let (parser, directory, modules, data, stage, reported_warnings) = Default::default();
        Self { console, options, parser, directory, modules, data, stage, reported_warnings, script_depth: 0 }
    }

    /// Runs a script up to its first error, and breaks if it has `exit`. Its syntax is checked first.
    pub fn run_file(&mut self, path: &Path) -> Result<ControlFlow<()>, Error> {
        let (text, origin) = (read_text(self.directory.join(path))?, path.display().to_string());
        let (mut parser, mut commands) = (CommandParser::default(), Vec::new());
        for (line, line_number) in text.lines().zip(1..) {
            let command = parser.parse_line(line).map_err(|cause| locate_error(cause, &origin, line_number))?;
            let is_exit = command == Some(Command::Exit);
            commands.extend(command.map(|command| (command, line_number)));
            if is_exit {
                break;
            }
        }
        if parser.is_in_comment() {
            return Err(locate_error("a comment is not closed", &origin, text.lines().count()));
        }
        for (command, line_number) in commands {
            if self.run_located_command(command, &origin, line_number)?.is_break() {
                return Ok(ControlFlow::Break(()));
            }
        }
        Ok(ControlFlow::Continue(()))
    }

    /// Runs one line, and breaks if it is `exit`. An error names `origin` and `line_number`.
    pub fn run_line(&mut self, line: &str, origin: &str, line_number: usize) -> Result<ControlFlow<()>, Error> {
        match self.parser.parse_line(line).map_err(|cause| locate_error(cause, origin, line_number))? {
            Some(command) => self.run_located_command(command, origin, line_number),
            None => Ok(ControlFlow::Continue(())),
        }
    }

    fn run_located_command(
        &mut self,
        command: Command,
        origin: &str,
        line_number: usize,
    ) -> Result<ControlFlow<()>, Error> {
        match command {
            Command::Exit => Ok(ControlFlow::Break(())),
            Command::Run(_) if self.script_depth == MAX_SCRIPT_DEPTH => {
                Err(locate_error(format!("scripts are nested more than {MAX_SCRIPT_DEPTH} deep"), origin, line_number))
            }
            Command::Run(path) => {
                self.script_depth += 1;
                let result = self.run_file(path.as_ref());
                self.script_depth -= 1;
                // The commands of the other script give their own locations.
                result.map_err(|error| match error {
                    Error::Data(cause) => locate_error(cause, origin, line_number),
                    located => located,
                })
            }
            command => {
                let result = self.run_command(command).map_err(|cause| locate_error(cause, origin, line_number));
                if let Stage::Initialized { session, .. } = &mut self.stage {
                    let warnings = std::mem::take(&mut session.warnings);
                    self.report_new_warnings(warnings);
                }
                result.map(ControlFlow::Continue)
            }
        }
    }

    fn run_command(&mut self, command: Command) -> Result<(), Error> {
        let directory = self.directory.clone();
        match command {
            Command::ReadModel(path) => {
                self.stage = Stage::Empty;
                self.stage = Stage::Parsed(Model::read(directory.join(path))?);
            }
            Command::ClearModel => {
                self.console.print_line("Deleting model");
                self.stage = Stage::Empty;
            }
            Command::ReadData(path) => self.read_data(&path)?,
            Command::WriteData(path) => write_file(&directory.join(path), |file| {
                let mut arrays = self.data.names().filter_map(|name| Some((name, self.data.get(name)?.ok()?)));
                arrays.try_for_each(|(name, array)| write_variable(name, array, file))
            })?,
            Command::ClearData => {
                self.console.print_line("Clearing data table");
                self.data = Data::default();
            }
            Command::Compile { chain_count } => self.compile_model(chain_count)?,
            Command::ReadParameters { path, chain } => self.read_parameters(&path, chain)?,
            Command::Initialize => self.initialize_model()?,
            Command::Adapt(count) => self.add_iterations(count, true)?,
            Command::Update(count) => self.add_iterations(count, false)?,
            Command::SetMonitor { name, thin, kind } => {
                self.use_session(|session, watcher| session.set_monitor(name, kind, thin, watcher))?
            }
            Command::ClearMonitor { name, kind } => self.get_session()?.clear_monitor(&name, kind),
            Command::WriteCoda { name, stem } => {
                self.use_session(|session, watcher| session.write_coda(name.as_deref(), &directory, &stem, watcher))?
            }
            Command::WriteParameters { path, chain } => {
                check_range("chain", Some(chain), 1, self.get_session()?.chain_count())?;
                self.use_session(|session, watcher| {
                    session.write_parameters(chain - 1, &directory.join(path), watcher)
                })?
            }
            Command::WriteSamplers(path) => self.get_session()?.write_samplers(&directory.join(path))?,
            Command::Load(name) => self.load_module(name),
            Command::Unload(name) => self.modules.loaded.retain(|loaded| *loaded != name),
            Command::ListModules => {
                self.console.print_line(&format!("Modules:\n  {}", self.modules.loaded.join("\n  ")))
            }
            Command::ListFactories { kind } => {
                self.console.print_line(&self.modules.format_factories(&kind).join("\n"))
            }
            Command::SetFactory { name, is_active } => {
                self.modules.inactive_factories.retain(|inactive| *inactive != name);
                self.modules.inactive_factories.extend((!is_active).then_some(name));
            }
            Command::PrintDirectory => self.console.print_line(&resolve_directory(&directory)?.display().to_string()),
            Command::ChangeDirectory(path) => self.directory = resolve_directory(&directory.join(path))?,
            Command::ListDirectory => {
                let entries =
                    fs::read_dir(resolve_directory(&directory)?).map_err(Error::from_io("list", &directory))?;
                let mut names = Vec::from_iter(entries.flatten().map(|entry| entry.file_name().display().to_string()));
                names.sort();
                self.console.print_line(&names.join("\n"));
            }
            Command::Run(_) | Command::Exit => unreachable!("`run_located_command` handles the flow of control"),
        }
        Ok(())
    }

    fn report_new_warnings(&mut self, warnings: Vec<String>) {
        for warning in warnings {
            if self.reported_warnings.insert(warning.clone()) {
                self.console.report_warning(&warning);
            }
        }
    }

    fn load_module(&mut self, name: String) {
        if !MODULES.contains(&&name[..]) {
            let warning = format!("Essaim has no module {name}, so a model that needs it may be rejected");
            return self.console.report_warning(&warning);
        }
        self.console.print_line(&format!("Loading module: {name}: ok"));
        if !self.modules.loaded.contains(&name) {
            self.modules.loaded.push(name);
        }
    }

    fn read_data(&mut self, path: &str) -> Result<(), Error> {
        self.console.print_line(&format!("Reading data file {path}"));
        let added = read_variables(&self.directory.join(path))?;
        for name in added.names().filter(|name| self.data.get(name).is_some()) {
            self.console.report_warning(&format!("{path} replaces the data for {name}"));
        }
        overwrite_variables(&mut self.data, &added);
        Ok(())
    }

    fn compile_model(&mut self, chain_count: usize) -> Result<(), Error> {
        let Stage::Parsed(model) = &self.stage else {
            return Err(Error::Usage("`compile` must follow `model in`, and only once".into()));
        };
        self.console.print_line("Compiling model graph");
        let (model, data) = (model.clone(), self.data.clone());
        let mut checked =
            LiveModel::new(&model, &data, &Options { chains: Some(chain_count), ..self.options.clone() })?;
        let warnings = checked.check(&mut |progress: &Progress| self.console.report_progress(progress))?.to_vec();
        self.reported_warnings.clear();
        self.report_new_warnings(warnings);
        let inits = vec![Data::default(); chain_count];
        self.stage = Stage::Compiled(Box::new(Compilation { model, data, inits, checked, seed: None }));
        Ok(())
    }

    fn read_parameters(&mut self, path: &str, chain: Option<usize>) -> Result<(), Error> {
        let Stage::Compiled(compilation) = &mut self.stage else {
            return Err(Error::Usage("initial values must be read between `compile` and `initialize`".into()));
        };
        check_range("chain", chain, 1, compilation.inits.len())?;
        self.console.print_line(&format!("Reading parameter file {path}"));
        let path = self.directory.join(path);
        let (values, text) = (read_variables(&path)?, read_text(&path)?);
        for (inits, number) in compilation.inits.iter_mut().zip(1..) {
            if chain.is_none_or(|chain| chain == number) {
                overwrite_variables(inits, &values);
            }
        }
        if text.contains(".RNG.seed") || text.contains(".RNG.state") {
            let mut hasher = crc32fast::Hasher::new_with_initial(compilation.seed.unwrap_or_default() as u32);
            hasher.update(text.as_bytes());
            compilation.seed = Some(hasher.finalize().into());
        }
        Ok(())
    }

    fn initialize_model(&mut self) -> Result<(), Error> {
        let Stage::Compiled(compilation) = &self.stage else {
            return Err(Error::Usage("`initialize` must follow `compile`, and only once".into()));
        };
        self.console.print_line("Initializing model");
        let Compilation { model, data, inits, checked, seed } = &**compilation;
        let (mut live_model, mut warnings) = (checked.clone(), Vec::new());
        if seed.is_some() || inits.iter().any(|values| values.names().next().is_some()) {
            let (chains, seed) = (Some(inits.len()), self.options.seed.or(*seed));
            let options = Options { chains, seed, inits: inits.clone(), ..self.options.clone() };
            live_model = LiveModel::new(model, data, &options)?;
            warnings = live_model.check(&mut |progress: &Progress| self.console.report_progress(progress))?.to_vec();
        }
        self.stage = Stage::Initialized { session: Box::new(Session::new(live_model, data)), is_adaptive: true };
        self.report_new_warnings(warnings);
        Ok(())
    }

    fn add_iterations(&mut self, count: usize, is_adaptation: bool) -> Result<(), Error> {
        let Stage::Initialized { session, is_adaptive } = &mut self.stage else {
            // runjags looks for these words.
            return Err(Error::Usage("Can't update. No model! `initialize` must come first".into()));
        };
        if is_adaptation && !*is_adaptive {
            self.console.print_line("Adaptation skipped: model is not in adaptive mode.");
            return Ok(());
        }
        session.add_iterations(count);
        *is_adaptive = is_adaptation;
        let message = if is_adaptation {
            format!("Adapting {count}\nAdaptation successful")
        } else {
            format!("Updating {count}")
        };
        self.console.print_line(&message);
        Ok(())
    }

    fn get_session(&mut self) -> Result<&mut Session, Error> {
        match &mut self.stage {
            Stage::Initialized { session, .. } => Ok(session),
            _ => Err(Error::Usage("there is no initialized model; `initialize` must come first".into())),
        }
    }

    /// Runs an `action` that may sample. A failure to sample deletes the model, since its monitors are incomplete.
    fn use_session(
        &mut self,
        action: impl FnOnce(&mut Session, &mut Watcher) -> Result<(), Error>,
    ) -> Result<(), Error> {
        let Stage::Initialized { session, .. } = &mut self.stage else { return self.get_session().map(drop) };
        let result = action(session, &mut |progress: &Progress| self.console.report_progress(progress));
        if result.as_ref().is_err_and(|error| !matches!(error, Error::File { .. })) {
            self.stage = Stage::Empty;
        }
        result
    }
}

fn locate_error(cause: impl std::fmt::Display, origin: &str, line_number: usize) -> Error {
    Error::Model(format!("{origin}, line {line_number}: {cause}"))
}

fn resolve_directory(path: &Path) -> Result<PathBuf, Error> {
    // The final `.` makes any file but a directory an error.
    let directory = path.join(".");
    fs::read_dir(&directory).and_then(|_| std::path::absolute(&directory)).map_err(Error::from_io("open", path))
}

/// JAGS accepts a file without variables.
fn read_variables(path: &Path) -> Result<Data, Error> {
    let data = read(path, &ReadOptions::default());
    Ok(if data.is_err() && read_text(path)?.trim().is_empty() { Data::default() } else { data? })
}

fn overwrite_variables(data: &mut Data, added: &Data) {
    for (name, variable) in added.names().filter_map(|name| Some((name, added.get(name)?))) {
        match variable {
            Ok(array) => data.insert(name, array.clone()),
            Err(error) => data.insert_error(name, error.clone()),
        }
    }
}
