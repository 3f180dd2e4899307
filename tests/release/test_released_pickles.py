"""What the release pickled still opens, and computes the same."""

import io
import pickle
import pickletools

import pytest

torch = pytest.importorskip("torch")

from release import second  # noqa: E402
from release.arrays import FIXTURES, assert_as_kept  # noqa: E402
from release.stored import MODULES, STORED  # noqa: E402


def load(name):
    needs_code = name != "tensors" and not name.endswith("-checkpoint")
    return torch.load(FIXTURES / f"{name}.pt", weights_only=not needs_code)


@pytest.mark.parametrize("name", STORED)
def test_a_pickle_computes_the_same(name):
    assert_as_kept("stored", name, STORED[name][1](load(name)))


@pytest.mark.parametrize("name", STORED)
def test_a_pickle_can_be_saved_again(name):
    torch.save(load(name), file := io.BytesIO())
    again = torch.load(io.BytesIO(file.getvalue()), weights_only=name == "tensors")
    assert_as_kept("stored", name, STORED[name][1](again))


@pytest.mark.parametrize("name", STORED)
def test_the_program_that_made_it_computes_the_same(name):
    build, use = STORED[name]
    assert_as_kept("stored", name, use(build()))


@pytest.mark.parametrize("name", MODULES)
def test_a_checkpoint_loads_strictly(name):
    build, use = STORED[name]
    module = build()
    for tensor in module.state_dict().values():
        tensor.zero_()
    module.load_state_dict(load(f"{name}-checkpoint"))
    assert_as_kept("stored", name, use(module))


@pytest.mark.parametrize("name", MODULES)
def test_layers_keep_their_attributes(name):
    for old, new in zip(load(name).modules(), STORED[name][0]().modules(), strict=True):
        public = [key for key in vars(old) if key[0] != "_" and type(old).__module__[:5] != "torch"]
        assert [key for key in public if not hasattr(new, key)] == [], repr(old)


PUBLIC = """disco.convolution disco.filter_basis features io minkowski
minkowski.modules.resnet_block minkowski.modules.senet_block models points scatter spconv.conv
spconv.core spconv.identity spconv.modules spconv.pool spconv.tables"""
# What public objects hold. Released pickles name these, and no more may join them.
INTERNAL = "_native backends.plans minkowski.store ops.edges spconv._geometry spconv._rows"
INTERNAL += " spconv._sliding"


@pytest.mark.parametrize("name", STORED | second.STORED)
def test_a_new_pickle_pins_no_further_module(name):
    build, use = (STORED | second.STORED)[name]
    use(value := build())
    codes = pickletools.genops(pickle.dumps(value, 2))
    modules = {text.split()[0] for code, text, _ in codes if code.name == "GLOBAL"}
    ours = {each.removeprefix("strewn.") for each in modules if each.startswith("strewn.")}
    assert ours and ours <= {*PUBLIC.split(), *INTERNAL.split()}
