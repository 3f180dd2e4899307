//! The `strewn` command, with Python's help for a cluster and for training.

use std::ffi::OsString;

use pyo3::prelude::*;
use strewn_cli::{Cluster, TaskResult, Trainer, Training};

crate::exports::exports!(run_command);

/// A function that always gives the same `strewn.survey.cluster.Cluster`.
struct Borrowed(Py<PyAny>);

impl Borrowed {
    fn ask<R>(&self, call: impl FnOnce(&Bound<'_, PyAny>) -> PyResult<R>) -> Result<R, String> {
        Python::attach(|py| {
            let answer = self.0.bind(py).call0().and_then(|cluster| call(&cluster));
            answer.map_err(|error| error.value(py).to_string())
        })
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

/// Runs the `strewn` command, and returns its exit status. `train` is like `strewn.survey.command.train`.
#[pyfunction]
#[pyo3(signature = (arguments, cluster = None, train = None))]
fn run_command(
    py: Python<'_>,
    arguments: Vec<OsString>,
    cluster: Option<Py<PyAny>>,
    train: Option<Py<PyAny>>,
) -> PyResult<u8> {
    let mut cluster = cluster.map(Borrowed);
    let mut raised = None;
    let slot = &mut raised;
    let mut trainer = train.map(|train| {
        move |Training { inputs, validate, output, init, options }| {
            let given = (inputs, validate, output, init, options);
            let outcome = Python::attach(|py| train.call1(py, given)?.is_truthy(py));
            outcome.map_err(|error| *slot = Some(error)).unwrap_or(false)
        }
    });
    let status = py.detach(move || {
        let cluster = cluster.as_mut().map(|own| own as &mut dyn Cluster);
        strewn_cli::run(arguments, cluster, trainer.as_mut().map(|own| own as &mut Trainer<'_>))
    });
    raised.map_or(Ok(status), Err)
}
