"""What each rank of the `distributed` suite runs: `on_ranks SYSTEM NETWORK`."""

import os
import sys
import tempfile

from mpi4py import MPI

from bench.case import OURS, Work
from bench.networks import NETWORKS, Network

COMM = MPI.COMM_WORLD


def on_pyneural(network: Network) -> Work:
    import pyneural as pn

    model, loss, (x, y) = network.build(pn.nn), network.loss(pn.nn), network.data()
    options = {"optimizer": pn.optim.Adam(model.parameters()), "batch_size": network.batch, "progress": False}
    return lambda: pn.fit(model, x, y, loss=loss, comm=COMM, **options)


def on_torch(network: Network, folder: str) -> Work:
    import torch

    from bench.peers.with_torch import as_tensor, tuned

    torch.set_flush_denormal(True)
    model, loss, (x, y) = tuned(network), network.loss(torch.nn), map(as_tensor, network.data())
    if COMM.size > 1:
        os.environ["GLOO_SOCKET_IFNAME"] = "lo0" if sys.platform == "darwin" else "lo"
        torch.distributed.init_process_group("gloo", f"file://{folder}/store", world_size=COMM.size, rank=COMM.rank)
        model = torch.nn.parallel.DistributedDataParallel(model, gradient_as_bucket_view=True, static_graph=True)
    optimizer = torch.optim.Adam(model.parameters(), fused=True)

    def epoch() -> None:
        for rows in torch.from_numpy(network.batches()):
            optimizer.zero_grad()
            loss(model(x[rows]), y[rows]).backward()
            optimizer.step()

    return epoch


def main(system: str, name: str) -> None:
    with tempfile.TemporaryDirectory() as folder:
        epoch = on_pyneural(NETWORKS[name]) if system == OURS else on_torch(NETWORKS[name], COMM.bcast(folder))
        while COMM.bcast(COMM.rank == 0 and sys.stdin.readline()):
            epoch()
            if COMM.rank == 0:
                print(flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
