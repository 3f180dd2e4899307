"""Run by two processes: one step on unequal clouds, against one process on the joined batch."""

import copy
import sys

import torch
import torch.distributed as dist

import strewn.minkowski as me
from strewn.models import MinkUNet

rank, meeting_place = int(sys.argv[1]), sys.argv[2]
dist.init_process_group("gloo", meeting_place, rank=rank, world_size=2)
torch.manual_seed(0)
alone = MinkUNet(3, 2, depth=14, width=0.1).double()
synced = me.MinkowskiSyncBatchNorm.convert_sync_batchnorm(copy.deepcopy(alone))
shared = torch.nn.parallel.DistributedDataParallel(synced)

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
dist.destroy_process_group()
