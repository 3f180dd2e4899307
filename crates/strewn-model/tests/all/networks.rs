//! Small networks of four channels with random weights, which label clouds.

use std::ops::ControlFlow;

use serde_json::{Value, json};
use strewn::exec::Serial;
use strewn_model::features::Cloud;
use strewn_model::{Model, Request, Segmenter, Tensor, Tensors, Tiles, Values, encode};

#[derive(Default)]
pub struct Random(u64);

impl Random {
    /// From zero up to one.
    pub fn next(&mut self) -> f64 {
        self.0 =
            self.0.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
        (self.0 >> 11) as f64 / (1u64 << 53) as f64
    }
}

pub struct Builder {
    pub nodes: Vec<Value>,
    tensors: Tensors,
    random: Random,
}

impl Default for Builder {
    fn default() -> Self {
        let nodes = vec![
            json!({"op": "points"}),
            json!({"op": "input", "inputs": [0]}),
            json!({"op": "voxels", "inputs": [0], "stride": [1, 1, 1]}),
            json!({"op": "reduce", "inputs": [1, 2], "reduction": "mean"}),
        ];
        Self { nodes, tensors: Tensors::new(), random: Random::default() }
    }
}

impl Builder {
    /// The nodes of the finest voxels, and of the means of the input on them.
    pub const VOXELS: usize = 2;
    pub const MEANS: usize = 3;

    pub fn add(&mut self, node: Value) -> usize {
        self.nodes.push(node);
        self.nodes.len() - 1
    }

    pub fn tensor(&mut self, shape: &[usize], values: Values) -> String {
        let name = self.tensors.len().to_string();
        self.tensors.insert(name.clone(), Tensor { shape: shape.to_vec(), values });
        name
    }

    pub fn floats(&mut self, shape: &[usize], values: Vec<f32>) -> String {
        self.tensor(shape, Values::F32(values))
    }

    pub fn weights(&mut self, shape: &[usize]) -> String {
        let values =
            (0..shape.iter().product()).map(|_| (self.random.next() - 0.5) as f32 * 0.5).collect();
        self.floats(shape, values)
    }

    /// The 27 offsets with these steps on each axis, first axis fastest.
    pub fn cube(&mut self, steps: [i32; 3]) -> String {
        let offsets = (0..27).flat_map(|at| [at % 3, at / 3 % 3, at / 9].map(|at| steps[at]));
        self.tensor(&[27, 3], Values::I32(offsets.collect()))
    }

    pub fn convolution(&mut self, input: usize, sites: usize, cube: &str) -> usize {
        let weight = self.weights(&[27, 4, 4]);
        self.add(json!({
            "op": "convolution", "inputs": [input, sites], "offsets": cube, "weight": weight, "groups": 1
        }))
    }

    /// The model whose scores are the last node.
    pub fn finish(&self) -> Model {
        let outputs = json!([{"name": "scores", "node": self.nodes.len() - 1}]);
        let graph = json!({"dimension": 3, "channels": 4, "nodes": self.nodes, "outputs": outputs});
        let height = |distance: f64| json!({"kind": "height", "distance": distance, "scale": 0.7});
        let features =
            [height(0.4), height(1.1), height(3.0), json!({"kind": "constant", "value": 0.3})];
        let classes = [0, 1, 2, 3].map(|code| json!({"name": code.to_string(), "code": code}));
        let task = json!({"voxel_size": 0.3, "features": features, "classes": classes});
        let file = encode(&graph.to_string(), Some(&task.to_string()), &self.tensors).unwrap();
        Model::from_bytes(&file, &Serial).unwrap()
    }
}

/// Each point's class and confidence.
pub fn label(
    model: &Model,
    tiles: Tiles,
    positions: &[[f64; 3]],
    request: Request<'_>,
) -> Vec<Option<(u16, f32)>> {
    let cloud = Cloud { positions, columns: &[] };
    let request = Request { confidence: true, ..request };
    let mut segmenter = Segmenter::new(model, tiles).unwrap();
    let labels =
        segmenter.label(cloud, request, &mut |_| ControlFlow::Continue(()), &Serial).unwrap();
    let pairs = labels.classes.into_iter().zip(labels.confidences.unwrap());
    pairs
        .inspect(|(class, share)| assert_eq!(class.is_none(), share.is_nan()))
        .map(|(class, share)| Some((class?, share)))
        .collect()
}
