"""fastops on a Dask cluster, with `map_blocks` and `map_overlap`."""

import dask.array as da
import numpy as np
from dask.distributed import Client, LocalCluster

import fastops as fo


def dilate(block):
    """The maximum over each 3x3 neighbourhood."""
    return fo.sliding_window(block, (3, 3), padding=1, mode="edge", order="columns").max((0, 1))


def thread_count():
    return fo.get_num_threads()


if __name__ == "__main__":
    image = np.random.default_rng(0).integers(0, 256, (2000, 1500), np.uint8)
    chunks = da.from_array(image, chunks=500)
    with (
        LocalCluster(2, threads_per_worker=1, dashboard_address=None) as cluster,
        Client(cluster) as client,
    ):
        scaled = chunks.map_blocks(fo.to_plain, scale=1 / 255, meta=np.empty((0, 0), np.float32))
        dilated = scaled.map_overlap(dilate, depth=1, boundary="none", dtype=np.float32)
        assert np.array_equal(dilated.compute(), dilate(fo.to_plain(image, scale=1 / 255)))
        # Dask sets OMP_NUM_THREADS=1 in its workers, and fastops obeys it.
        counts = list(client.run(thread_count).values())
        assert counts == [1, 1]
    print(f"Equal to the one-process result; threads in each worker: {counts}")
