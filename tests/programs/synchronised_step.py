"""Run by two processes: one step on unequal clouds, against one process on the joined batch."""

import copy
import gc
import sys

import torch
import torch.distributed as dist

import strewn.minkowski as me
from strewn import spconv
from strewn.models import MinkUNet

rank, meeting_place = int(sys.argv[1]), sys.argv[2]
dist.init_process_group("gloo", meeting_place, rank=rank, world_size=2)
torch.manual_seed(0)
alone = MinkUNet(3, 2, depth=14, width=0.1).double()
synced = me.MinkowskiSyncBatchNorm.convert_sync_batchnorm(copy.deepcopy(alone))
shared = torch.nn.parallel.DistributedDataParallel(synced)
hooked = []
synced.stem[1].bn.register_forward_hook(lambda _, rows, __: hooked.append(len(rows[0])))

for counts in ((700, 90), (300, 0)):
    clouds = [torch.randint(-20, 20, (count, 3)) for count in counts]
    features = [torch.randn(count, 3, dtype=torch.float64) for count in counts]
    coordinates, joined = me.utils.sparse_collate(clouds, features)
    # DistributedDataParallel averages the processes' gradients.
    (alone(me.SparseTensor(joined, coordinates)).F.square().sum() / 2).backward()
    own = me.SparseTensor(features[rank], me.utils.batched_coordinates([clouds[rank]]))
    shared(own).F.square().sum().backward()

    gradients = [[each.grad for each in model.parameters()] for model in (synced, alone)]
    torch.testing.assert_close(*gradients)
    torch.testing.assert_close(synced.state_dict(), alone.state_dict())
assert len(hooked) == 2

alone = spconv.SparseSequential(
    spconv.SparseConv3d(3, 4, 3, 2, indice_key="down"), spconv.SparseInverseConv3d(4, 2, 3, "down")
)
shared = torch.nn.parallel.DistributedDataParallel(copy.deepcopy(alone))
cells = [torch.randint(6, (count, 4), dtype=torch.int32) for count in (200, 0)]
inputs = [spconv.SparseConvTensor(torch.randn(len(each), 3), each, [6] * 3, 6) for each in cells]
(alone(inputs[0]).features.square().sum() / 2).backward()
shared(inputs[rank]).features.square().sum().backward()
torch.testing.assert_close(
    *[[each.grad for each in model.parameters()] for model in (shared, alone)]
)
# A group that outlives the interpreter, or its partner, may abort the process as it ends.
del shared
gc.collect()
dist.barrier()
dist.destroy_process_group()
