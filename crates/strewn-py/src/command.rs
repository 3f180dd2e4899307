//! The `strewn` command, with Python's help for a cluster.

use std::ffi::OsString;

use pyo3::prelude::*;
use strewn_cli::{Cluster, TaskResult};

crate::exports!(run_command);

/// An object with the methods of `strewn.survey.cluster.Cluster`.
struct Borrowed(Py<PyAny>);

impl Borrowed {
    fn ask<R>(&self, call: impl FnOnce(&Bound<'_, PyAny>) -> PyResult<R>) -> Result<R, String> {
        Python::attach(|py| call(self.0.bind(py)).map_err(|error| error.value(py).to_string()))
    }
}

impl Cluster for Borrowed {
    fn connect(&mut self, address: &str) -> Result<(), String> {
        self.ask(|cluster| cluster.call_method1("connect", (address,)).map(drop))
    }

    fn submit(&mut self, commands: Vec<Vec<OsString>>) -> Result<(), String> {
        self.ask(|cluster| cluster.call_method1("submit", (commands,)).map(drop))
    }

    fn wait(&mut self) -> Result<TaskResult, String> {
        self.ask(|cluster| {
            let (number, result): (usize, Bound<'_, PyAny>) =
                cluster.call_method0("wait")?.extract()?;
            Ok(TaskResult { number, outcome: result.extract().map_err(|_| result.to_string()) })
        })
    }
}

/// Runs the `strewn` command, and returns its exit status.
#[pyfunction]
#[pyo3(signature = (arguments, cluster = None))]
fn run_command(py: Python<'_>, arguments: Vec<OsString>, cluster: Option<Py<PyAny>>) -> u8 {
    let mut cluster = cluster.map(Borrowed);
    py.detach(|| strewn_cli::run(arguments, cluster.as_mut().map(|own| own as &mut dyn Cluster)))
}
