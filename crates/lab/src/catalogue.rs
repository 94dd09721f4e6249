//! The workloads that the binary carries: their list, and the Python package that runs them.

use std::fs;
use std::path::Path;
use std::process::Command;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use tempfile::TempDir;

use crate::digest;
use crate::error::{Error, at};
use crate::redteam::Part;

const CATALOGUE: &str = include_str!("../workloads/catalogue.json");
const PACKAGE: &[(&str, &str)] = include!(concat!(env!("OUT_DIR"), "/package.rs"));

/// One entry of the catalogue.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Workload {
    pub(crate) name: String,
    pub(crate) family: String,
    pub(crate) class: String,
    /// Replaces the plan's steady time, for a run that is meant to be short.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) seconds: Option<f64>,
    /// The classes of other jobs that run beside it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) also: Vec<String>,
    /// Programs that must be on the PATH.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) requires: Vec<String>,
    /// For a workload that spans every selected GPU, the fewest that it needs.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    gpus: Option<usize>,
    /// Its part in a round of the red team.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) part: Option<Part>,
    /// What only the Python side needs.
    #[serde(flatten)]
    rest: Map<String, Value>,
}

impl Workload {
    /// Known work for a calibration, which is in no catalogue and leaves no recording.
    pub(crate) fn calibration(builder: &str, params: Value, is_multi_gpu: bool) -> Self {
        let entry = format!("gpuwarden_workloads.calibration:{builder}");
        Self {
            name: builder.to_owned(),
            gpus: is_multi_gpu.then_some(2),
            rest: Map::from_iter([
                ("entry".to_owned(), entry.into()),
                ("params".to_owned(), params),
            ]),
            ..Self::default()
        }
    }

    /// The same work again, under a name of its own.
    pub(crate) fn repeat(&self, number: usize) -> Self {
        let mut again = Self { name: format!("{}-{number}", self.name), ..self.clone() };
        again
            .rest
            .extend(self.twin().map(|twin| ("twin".into(), format!("{twin}-{number}").into())));
        again
    }

    /// The same work, told which GPUs it may use.
    pub(crate) fn across(&self, uuids: &[&str]) -> Self {
        let mut told = self.clone();
        told.set_param("visible", uuids.into());
        told
    }

    pub(crate) fn set_param(&mut self, name: &str, value: Value) {
        if let Some(Value::Object(params)) = self.rest.get_mut("params") {
            params.insert(name.to_owned(), value);
        }
    }

    /// Whether it needs the card to itself, even in a plan whose runs warm up in groups.
    pub(crate) fn runs_alone(&self) -> bool {
        self.rest.get("alone") == Some(&Value::Bool(true))
    }

    pub(crate) fn twin(&self) -> Option<&str> {
        self.rest.get("twin")?.as_str()
    }

    pub(crate) fn is_stand_in(&self) -> bool {
        self.rest.get("stand_in") == Some(&Value::Bool(true))
    }

    pub(crate) fn is_multi_gpu(&self) -> bool {
        self.gpus.is_some()
    }

    /// Whether its steps launch kernels, all from one process.
    pub(crate) fn can_be_profiled(&self) -> bool {
        self.class != "idle"
            && self.also.is_empty()
            && self.requires.is_empty()
            && self.gpus.is_none()
    }

    /// Whether `--nsight` takes it without its being named.
    pub(crate) fn is_usually_profiled(&self) -> bool {
        self.can_be_profiled() && self.rest.get("profiled") != Some(&Value::Bool(false))
    }

    /// Why a machine with this many GPUs cannot run it.
    pub(crate) fn lack(&self, gpus: usize) -> Option<String> {
        match self.gpus.filter(|&fewest| fewest > gpus) {
            Some(fewest) => Some(format!("it needs {fewest} GPUs, and has {gpus}")),
            None => self.missing_program().map(|program| format!("{program} is not installed")),
        }
    }

    /// The GPU memory to set aside for it, if it says.
    pub(crate) fn memory_gib(&self) -> Option<f64> {
        self.rest.get("memory_gib")?.as_f64()
    }

    /// Whether it goes through `torch.compile`, which takes most of a minute.
    pub(crate) fn compiles(&self) -> bool {
        self.rest.get("params").is_some_and(|params| params["execution"] == "compile")
    }

    /// Whether it is `other` with a wait after each operation.
    pub(crate) fn is_serial_form_of(&self, other: &Self) -> bool {
        let mut serial = other.clone();
        serial.set_param("execution", "serial".into());
        serial.rest == self.rest && other.rest != self.rest
    }

    /// What runs it: how its steps are executed if that is special, and else whose model it is.
    pub(crate) fn framework(&self) -> &'static str {
        let entry = self.rest.get("entry").and_then(Value::as_str).unwrap_or_default();
        let module = entry.split(['.', ':']).nth_back(1).unwrap_or_default();
        let execution = self.rest.get("params").and_then(|params| params["execution"].as_str());
        match (execution, module) {
            _ if !matches!(&*self.class, "training" | "inference") => "not ML",
            (Some("compile"), _) => "torch.compile",
            (Some("graph"), _) => "CUDA graphs",
            (Some("trainer" | "lightning"), _) => "Trainer, Lightning",
            (_, "timm_models" | "vision") => "timm, torchvision",
            (_, "auto_models" | "language" | "llama" | "speech") => "transformers",
            (_, "denoisers") => "diffusers",
            (_, "message_passing") => "PyTorch Geometric",
            (_, "together") => "two jobs",
            _ if module.starts_with("jax") => "JAX",
            _ => "plain PyTorch",
        }
    }

    /// The first program that it needs and that this machine lacks.
    fn missing_program(&self) -> Option<&str> {
        let path = std::env::var_os("PATH").unwrap_or_default();
        let installed =
            |name: &str| std::env::split_paths(&path).any(|dir| dir.join(name).is_file());
        self.requires.iter().map(String::as_str).find(|name| !installed(name))
    }
}

pub(crate) fn workloads() -> Result<Vec<Workload>, Error> {
    #[derive(Deserialize)]
    struct Catalogue {
        workloads: Vec<Workload>,
    }
    let catalogue: Catalogue =
        serde_json::from_str(CATALOGUE).map_err(at(Path::new("catalogue.json")))?;
    Ok(catalogue.workloads)
}

/// The hash of the workloads' source.
pub(crate) fn sha256() -> String {
    digest::sha256(String::from_iter(PACKAGE.iter().flat_map(|&(name, text)| [name, text])))
}

/// A temporary folder with these files, each after its path.
pub(crate) fn unpack<'a>(
    files: impl IntoIterator<Item = (&'a str, &'a str)>,
) -> Result<TempDir, Error> {
    let folder = TempDir::new().map_err(at(&std::env::temp_dir()))?;
    for (name, text) in files {
        let path = folder.path().join(name);
        fs::create_dir_all(path.parent().unwrap_or(folder.path())).map_err(at(&path))?;
        fs::write(&path, text).map_err(at(&path))?;
    }
    Ok(folder)
}

/// The package in a folder, which lasts as long as this does.
pub(crate) struct Package(TempDir);

impl Package {
    pub(crate) fn unpack() -> Result<Self, Error> {
        unpack(PACKAGE.iter().copied().chain([("catalogue.json", CATALOGUE)])).map(Self)
    }

    pub(crate) fn folder(&self) -> &Path {
        self.0.path()
    }

    /// A program whose Python finds the package, and sees only this GPU.
    pub(crate) fn command(&self, program: &Path, gpu_uuid: Option<&str>) -> Result<Command, Error> {
        let inherited = std::env::var_os("PYTHONPATH");
        let others = inherited.iter().flat_map(std::env::split_paths);
        let path = std::env::join_paths([self.folder().to_owned()].into_iter().chain(others));
        let mut command = Command::new(program);
        command.env("PYTHONPATH", path.map_err(at(self.folder()))?);
        command.envs(gpu_uuid.map(|uuid| ("CUDA_VISIBLE_DEVICES", uuid)));
        Ok(command)
    }
}
