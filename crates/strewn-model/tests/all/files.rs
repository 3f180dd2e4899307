//! Model files: the one that every release must open, and damaged ones.

use std::ops::ControlFlow;

use serde_json::{Value, json};
use strewn::Rows;
use strewn::exec::{Executor, Serial, ThreadPool};
use strewn_model::features::{Cloud, Column, VoxelGrid, compute};
use strewn_model::{
    Error, Model, Output, Segmenter, Tensor, Tensors, Tiles, Values, Workspace, encode, no_progress,
};

const VERSION_1: &[u8] = include_bytes!("../fixtures/version-1.safetensors");

fn recorded(name: &str) -> Vec<f64> {
    let all: Value = serde_json::from_str(include_str!("../fixtures/version-1.json")).unwrap();
    all[name].as_array().map_or(Vec::new(), |list| list.iter().filter_map(Value::as_f64).collect())
}

struct Input(Vec<f32>, Vec<f64>);

impl Input {
    fn recorded() -> Self {
        Self(
            recorded("features").iter().map(|&value| value as f32).collect(),
            recorded("coordinates"),
        )
    }

    fn run(
        &self,
        model: &Model,
        workspace: &mut Workspace,
        exec: &dyn Executor,
    ) -> Result<Vec<Output>, Error> {
        let rows = self.1.len() / 4;
        model.run(
            Rows::new(&self.0, rows, 3)?,
            Rows::new(&self.1, rows, 4)?,
            workspace,
            &mut no_progress,
            exec,
        )
    }
}

fn replaced(bytes: &[u8], old: &str, new: &str) -> Vec<u8> {
    let at = bytes.windows(old.len()).position(|part| part == old.as_bytes()).unwrap();
    [&bytes[..at], new.as_bytes(), &bytes[at + old.len()..]].concat()
}

fn refusal(bytes: &[u8]) -> String {
    Model::from_bytes(bytes, &Serial).unwrap_err().to_string()
}

#[test]
fn version_1_gives_the_values_that_pytorch_gave() {
    let model = Model::from_bytes(VERSION_1, &Serial).unwrap();
    assert_eq!(model.output_names(), ["scores", "smooth", "first", "functions"]);
    let outputs = Input::recorded().run(&model, &mut Workspace::default(), &Serial).unwrap();
    for (name, output) in model.output_names().iter().zip(outputs) {
        let (features, sites) = output.into_parts();
        let expected = recorded(name);
        assert_eq!(features.len(), expected.len(), "{name}");
        for (found, expected) in features.into_iter().zip(expected) {
            let error = (f64::from(found) - expected).abs();
            assert!(error <= 1e-4 * (1.0 + expected.abs()), "{name}: {found} is not {expected}");
        }
        let sites: Vec<f64> = sites.into_iter().flatten().map(f64::from).collect();
        assert_eq!(sites, recorded(&format!("{name}.coordinates")), "{name}");
    }
}

#[test]
fn a_used_workspace_and_more_threads_change_no_bit() {
    let model = Model::from_bytes(VERSION_1, &Serial).unwrap();
    let input = Input::recorded();
    let mut workspace = Workspace::default();
    let fresh = input.run(&model, &mut workspace, &Serial).unwrap();
    let spoiled = Input(vec![f32::NAN; input.0.len()], input.1.iter().map(|at| at * 3.0).collect());
    spoiled.run(&model, &mut workspace, &Serial).unwrap();
    assert_eq!(input.run(&model, &mut workspace, &ThreadPool::new(3).unwrap()).unwrap(), fresh);
}

#[test]
fn no_rows_give_no_rows() {
    let model = Model::from_bytes(VERSION_1, &Serial).unwrap();
    let outputs = Input(Vec::new(), Vec::new()).run(&model, &mut Workspace::default(), &Serial);
    assert!(outputs.unwrap().iter().all(|output| output.features().rows() == 0));
}

#[test]
fn a_file_that_is_cut_or_changed_is_refused() {
    for len in (0..VERSION_1.len()).step_by(97) {
        assert!(refusal(&VERSION_1[..len]).contains("truncated"), "{len}");
    }
    let mut flipped = VERSION_1.to_vec();
    *flipped.last_mut().unwrap() ^= 1;
    assert!(refusal(&flipped).contains("checksum"));
    assert!(refusal(&replaced(VERSION_1, "relu", "gelu")).contains("checksum"));
    assert!(refusal(&[VERSION_1, b" "].concat()).contains("corrupt"));
    assert!(refusal(&replaced(VERSION_1, "strewn-model", "other-format")).contains("not a strewn"));
    assert!(refusal(b"LASF and so on").contains("not a safetensors file"));
}

#[test]
fn a_later_version_is_refused_as_such() {
    let later = replaced(VERSION_1, r#""format_version":"1""#, r#""format_version":"9""#);
    assert!(matches!(Model::from_bytes(&later, &Serial), Err(Error::Version(9))));
}

/// The refusal of a graph of these nodes, after `points`, `input` and `voxels`.
fn refusal_of(nodes: Vec<Value>) -> String {
    let start = [
        json!({"op": "points"}),
        json!({"op": "input", "inputs": [0]}),
        json!({"op": "voxels", "inputs": [0], "stride": [2]}),
    ];
    let nodes: Vec<_> = start.into_iter().chain(nodes).collect();
    let outputs = json!([{"name": "output", "node": nodes.len() - 1}]);
    let graph = json!({"dimension": 1, "channels": 256, "nodes": nodes, "outputs": outputs});
    let tensors = Tensors::from([
        ("square".into(), Tensor { shape: vec![256; 2], values: Values::F32(vec![0.0; 1 << 16]) }),
        ("far".into(), Tensor { shape: vec![1], values: Values::I32(vec![256]) }),
    ]);
    refusal(&encode(&graph.to_string(), None, &tensors).unwrap())
}

#[test]
fn a_graph_that_breaks_a_rule_is_refused_with_the_cause() {
    let linear =
        |weight, groups| json!({"op": "linear", "inputs": [1], "weight": weight, "groups": groups});
    for (node, cause) in [
        (json!({"op": "attention"}), "unknown variant `attention`"),
        (json!({"op": "concat", "inputs": [1], "axis": 0}), "unknown field `axis`"),
        (
            json!({"op": "unary", "inputs": [1], "function": "relu", "top": 6}),
            "unknown field `top`",
        ),
        (json!({"op": "concat", "inputs": [3], "layer": "loop"}), "3 (\"loop\") is invalid"),
        (json!({"op": "concat", "inputs": [2]}), "not features"),
        (json!({"op": "concat", "inputs": vec![1; 257]}), "65792 channels"),
        (json!({"op": "gather", "inputs": [1, 2]}), "not voxels or batches"),
        (json!({"op": "voxels", "inputs": [2], "stride": [3]}), "does not divide"),
        (json!({"op": "voxels", "inputs": [0], "stride": [0]}), "positive"),
        (json!({"op": "batches", "inputs": [0]}), "the output \"output\" is invalid"),
        (json!({"op": "columns", "inputs": [1], "indices": "far"}), "not among"),
        (json!({"op": "select", "inputs": [1, 1]}), "takes 3"),
        (linear("absent", 1), "no tensor \"absent\""),
        (linear("square", 2), "needs [128, n]"),
        (linear("square", 0), "0 groups"),
    ] {
        let message = refusal_of(vec![node]);
        assert!(message.contains(cause), "{message}");
    }
    assert!(refusal_of(vec![linear("square", 1); 1000]).contains("times over"));
}

#[test]
fn a_repeated_name_or_a_senseless_feature_is_a_fault_of_the_file() {
    let unsealed = replaced(VERSION_1, "checksum", "checksun");
    for (old, new, cause) in [
        (r#"\"smooth\",\"node"#, r#"\"scores\",\"node"#, "two outputs"),
        (r#"\"vegetation\""#, r#"\"building\"  "#, "two classes"),
        (r#"\"distance\": 2"#, r#"\"distance\":-2"#, "must be positive"),
    ] {
        let error = Model::from_bytes(&replaced(&unsealed, old, new), &Serial).unwrap_err();
        assert!(matches!(&error, Error::Format(message) if message.contains(cause)), "{error}");
    }
}

#[test]
fn select_ignores_the_side_that_it_does_not_take() {
    let nodes = json!([
        {"op": "points"},
        {"op": "input", "inputs": [0]},
        {"op": "columns", "inputs": [1], "indices": "first"},
        {"op": "unary", "inputs": [1], "function": "log"},
        {"op": "select", "inputs": [2, 3, 1]},
    ]);
    let outputs = json!([{"name": "output", "node": 4}]);
    let graph = json!({"dimension": 3, "channels": 3, "nodes": nodes, "outputs": outputs});
    let first = Tensor { shape: vec![1], values: Values::I32(vec![0]) };
    let file = encode(&graph.to_string(), None, &Tensors::from([("first".into(), first)])).unwrap();
    let input = Input(vec![0.0, -1.0, 2.0, 1.0, 1.0, 0.0], vec![0.0; 8]);
    let model = Model::from_bytes(&file, &Serial).unwrap();
    let outputs = input.run(&model, &mut Workspace::default(), &Serial).unwrap();
    assert_eq!(outputs[0].features().data(), [0.0, -1.0, 2.0, 0.0, 0.0, f32::NEG_INFINITY]);
}

#[test]
fn a_label_is_the_highest_score_of_its_point() {
    let model = Model::from_bytes(VERSION_1, &Serial).unwrap();
    let task = model.task().unwrap();
    let spread = |row: u32| [7, 11, 13].map(|step| f64::from(row * row * step % 97) / 8.0);
    let (positions, intensity): (Vec<_>, Vec<_>) = (0..97).map(|row| (spread(row), row)).unzip();
    let cloud = Cloud { positions: &positions, columns: &[Column::new("intensity", &intensity)] };
    let grid = VoxelGrid::new(&positions, task.voxel_size).unwrap();
    let places = positions.iter().flat_map(|&at| [0.0].into_iter().chain(grid.place(at)));
    let input = Input(
        compute(&task.features, cloud, None, &mut no_progress, &Serial).unwrap(),
        places.collect(),
    );
    let outputs = input.run(&model, &mut Workspace::default(), &Serial).unwrap();
    let best = |row: &[f32]| (0..3).rev().max_by(|&a, &b| row[a].total_cmp(&row[b]));
    let expected: Vec<_> = outputs[0].features().data().chunks(3).map(best).collect();
    for tiles in [Tiles::Whole, Tiles::Size(4.0)] {
        let labels = Segmenter::new(&model, tiles).unwrap().label(
            cloud,
            Default::default(),
            &mut |_| ControlFlow::Continue(()),
            &Serial,
        );
        let labels = labels.unwrap().classes.into_iter().map(|label| label.map(usize::from));
        assert_eq!(labels.collect::<Vec<_>>(), expected);
    }
}

#[test]
fn mutated_files_never_panic() {
    const OPS: [&str; 8] =
        ["voxels", "expand", "gather", "reduce", "linear", "affine", "binary", "concat"];
    // Without its checksum, a mutation gets as far as the checks of the graph, and often past them.
    let unsealed = replaced(VERSION_1, "checksum", "checksun");
    let header = 8 + usize::from(u16::from_le_bytes([unsealed[0], unsealed[1]]));
    let digits: Vec<_> = (8..header).filter(|&at| unsealed[at].is_ascii_digit()).collect();
    let is_op = |&at: &usize| OPS.iter().any(|op| unsealed[at..].starts_with(op.as_bytes()));
    let names: Vec<_> = (8..header).filter(is_op).collect();
    let mut state = 1u64;
    let mut below = |end: usize| {
        state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
        (state >> 33) as usize % end
    };
    let input = Input::recorded();
    let mut workspace = Workspace::default();
    let mut opened = 0;
    let positions: Vec<_> = input.1.chunks(4).map(|row| [4.0 * row[1], row[2], row[3]]).collect();
    let cloud =
        Cloud { positions: &positions, columns: &[Column::new("intensity", &input.0[..32])] };
    for round in 0..1500 {
        let mut bytes = unsealed.clone();
        match round % 5 {
            0 => bytes[below(unsealed.len())] = below(256) as u8,
            1 => bytes[names[below(names.len())]..][..6].copy_from_slice(OPS[below(8)].as_bytes()),
            _ => bytes[digits[below(digits.len())]] = b'0' + below(10) as u8,
        }
        match Model::from_bytes(&bytes, &Serial) {
            Err(error) => assert!(!error.to_string().contains('\n')),
            Ok(model) => {
                opened += 1;
                let _ = input.run(&model, &mut workspace, &Serial);
                if let Ok(mut segmenter) = Segmenter::new(&model, Tiles::Size(6.0)) {
                    let _ = segmenter.label(
                        cloud,
                        Default::default(),
                        &mut |_| ControlFlow::Continue(()),
                        &Serial,
                    );
                }
            }
        }
    }
    assert!((200..1300).contains(&opened), "{opened} opened");
}
