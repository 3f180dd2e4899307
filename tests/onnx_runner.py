"""Runs an ONNX file as a user would. As a program: LIBRARY MODEL INPUTS.npz..., with no torch."""

import sys

import numpy as np
import onnxruntime


def load(library, model, threads=1, **settings):
    options = onnxruntime.SessionOptions()
    options.register_custom_ops_library(library)
    options.intra_op_num_threads, options.log_severity_level = threads, 4
    for name, value in settings.items():
        setattr(options, name, value)
    return onnxruntime.InferenceSession(model if isinstance(model, bytes) else str(model), options)


def run(session, arrays):
    return session.run(None, {f"input_{at}": each for at, each in enumerate(arrays)})


if __name__ == "__main__":
    loaded = load(*sys.argv[1:3], threads=2)
    for path in sys.argv[3:]:
        np.savez(path, *run(loaded, list(np.load(path).values())))
    assert not {"torch", "strewn"} & set(sys.modules)
