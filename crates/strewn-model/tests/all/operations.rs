//! Every saved operation, in tiles against the whole cloud.

use crate::networks::{Builder, Random, label};
use serde_json::{Value, json};
use strewn::exec::Serial;
use strewn_model::{Model, Request, Segmenter, Tensors, Tiles, Values, encode};

const VOXELS: usize = Builder::VOXELS;
const MEANS: usize = Builder::MEANS;

/// The names in the table of operations, which the refusal of any other lists.
fn table() -> Vec<String> {
    let outputs = json!([{"name": "output", "node": 0}]);
    let graph = json!({"dimension": 3, "channels": 1, "nodes": [{"op": "?"}], "outputs": outputs});
    let file = encode(&graph.to_string(), None, &Tensors::new()).unwrap();
    let refusal = Model::from_bytes(&file, &Serial).unwrap_err().to_string();
    refusal.split_once("expected one of ").unwrap().1.split(", ").map(String::from).collect()
}

/// A network whose scores depend on all that the operation reads.
fn case(op: &str) -> Builder {
    let mut net = Builder::default();
    let cube = net.cube([-1, 0, 1]);
    let aside = net.cube([-2, 0, 4]);
    let row = net.weights(&[4]);
    let matrix = net.weights(&[4, 4]);
    let rows = net.weights(&[27, 4]);
    let coarse = net.add(json!({"op": "voxels", "inputs": [VOXELS], "stride": [2, 3, 2]}));
    let pooled = net.add(json!({"op": "reduce", "inputs": [MEANS, coarse], "reduction": "sum"}));
    let near = net.convolution(MEANS, VOXELS, &cube);
    let mut columns = |indices: &[i32]| {
        let indices = net.tensor(&[indices.len()], Values::I32(indices.to_vec()));
        net.add(json!({"op": "columns", "inputs": [near], "indices": indices}))
    };
    let one = columns(&[1]);
    let three = columns(&[0, 2, 3]);
    let turned = columns(&[3, 0, 1, 2]);
    let mask = net.add(json!({"op": "unary", "inputs": [one], "function": "relu"}));
    let mut add = |mut fields: Value| {
        fields["op"] = op.into();
        net.add(fields)
    };
    // The node under test, and its sites.
    let (node, sites) = match op {
        "points" | "input" => (MEANS, VOXELS),
        "voxels" | "reduce" => (pooled, coarse),
        "columns" => (turned, VOXELS),
        "convolution" => (net.convolution(near, coarse, &aside), coarse),
        "batches" | "expand" | "union" | "corners" | "prune" => {
            let sites = add(match op {
                "batches" => json!({"inputs": [VOXELS]}),
                "expand" => json!({"inputs": [coarse], "offsets": aside, "stride": [1, 1, 1]}),
                "union" => json!({"inputs": [VOXELS, coarse]}),
                "corners" => json!({"inputs": [0]}),
                _ => json!({"inputs": [mask]}),
            });
            // A constant shows which sites exist, and needs nothing else around them.
            (net.add(json!({"op": "constant", "inputs": [sites], "values": row})), sites)
        }
        "rescale" | "carry" => {
            let sites = net.add(json!({"op": "rescale", "inputs": [coarse], "stride": [1, 1, 1]}));
            (net.add(json!({"op": "carry", "inputs": [pooled, sites]})), sites)
        }
        "bounded" => {
            let mut fields = json!({"op": "expand", "inputs": [VOXELS], "offsets": aside});
            (fields["stride"], fields["bounds"]) = (json!([2, 1, 2]), json!([3, 3, 3]));
            let sites = net.add(fields);
            return convolved(net, near, sites, &aside, &cube);
        }
        "quantize" | "byte_product" => {
            let scale = net.tensor(&[8], Values::F32([[40.0; 4], [-40.0; 4]].concat()));
            let bytes = net.add(json!({"op": "quantize", "inputs": [near], "scale": scale}));
            let values = (0..27 * 8 * 4).map(|at: i32| (at * 37 % 255 - 127) as i8).collect();
            let weight = net.tensor(&[27, 8, 4], Values::I8(values));
            let scale = net.tensor(&[4], Values::F32(vec![1e-4; 4]));
            let fields = json!({"op": "byte_product", "inputs": [bytes, pooled, coarse], "offsets": aside,
                "weight": weight, "scale": scale, "bias": row, "relu": false, "bytes": false});
            (net.add(fields), coarse)
        }
        "constant" => (add(json!({"inputs": [VOXELS], "values": row})), VOXELS),
        "channelwise" => {
            (add(json!({"inputs": [near, coarse], "offsets": aside, "weight": rows})), coarse)
        }
        "pool" => {
            (add(json!({"inputs": [near, coarse], "offsets": aside, "reduction": "mean"})), coarse)
        }
        "gather" => (add(json!({"inputs": [pooled, VOXELS]})), VOXELS),
        "splat" => (add(json!({"inputs": [1, coarse]})), coarse),
        "interpolate" => {
            let points = add(json!({"inputs": [pooled, 0]}));
            (
                net.add(json!({"op": "reduce", "inputs": [points, VOXELS], "reduction": "sum"})),
                VOXELS,
            )
        }
        "linear" => (add(json!({"inputs": [near], "weight": matrix, "groups": 1})), VOXELS),
        "affine" => (add(json!({"inputs": [turned], "scale": row, "shift": row})), VOXELS),
        "unary" => (add(json!({"inputs": [near], "function": "sin"})), VOXELS),
        "binary" => (add(json!({"inputs": [near, MEANS], "function": "add"})), VOXELS),
        "select" => (add(json!({"inputs": [mask, near, MEANS]})), VOXELS),
        "concat" => (add(json!({"inputs": [one, three]})), VOXELS),
        "softmax" => (add(json!({"inputs": [near], "log": false})), VOXELS),
        "layer_norm" => (add(json!({"inputs": [near], "epsilon": 1e-5})), VOXELS),
        "reduce_columns" => {
            let sums = add(json!({"inputs": [near], "reduction": "sum"}));
            (net.add(json!({"op": "concat", "inputs": [sums, three]})), VOXELS)
        }
        _ => panic!("the operation `{op}` has no case"),
    };
    assert!(net.nodes.iter().any(|node| node["op"] == op));
    let onto = if sites == coarse { coarse } else { VOXELS };
    let last = if sites == coarse { net.cube([-2, 0, 2]) } else { cube };
    net.convolution(node, onto, &last);
    net
}

/// Through `sites`, and back to the voxels.
fn convolved(mut net: Builder, from: usize, sites: usize, there: &str, back: &str) -> Builder {
    let between = net.convolution(from, sites, there);
    net.convolution(between, VOXELS, back);
    net
}

#[test]
fn every_operation_gives_the_same_bits_in_tiles_or_forbids_them() {
    let mut random = Random::default();
    let positions: Vec<_> =
        (0..1500).map(|_| [12.0, 9.0, 1.5].map(|size| (random.next() - 0.5) * size)).collect();
    for op in table().into_iter().chain(["bounded".into()]) {
        let model = case(&op).finish();
        let is_global = ["batches", "rescale", "carry"].contains(&&*op);
        assert_eq!(Segmenter::new(&model, Tiles::Size(1.0)).is_err(), is_global, "{op}");
        if !is_global {
            let [whole, tiled] = [Tiles::Whole, Tiles::Size(1.5)]
                .map(|tiles| label(&model, tiles, &positions, Request::default()));
            assert!(
                whole.iter().all(Option::is_some) && whole.iter().any(|each| *each != whole[0]),
                "{op}"
            );
            assert!(whole == tiled, "{op}");
        }
    }
}
