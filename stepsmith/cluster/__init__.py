"""Runs work on the workers of a Dask cluster, which share no disk with the client.

Each Dask task starts a process on its worker, which asks the client for files and for one item
after another, and sends each result back at once. So a crash or a cancellation ends that process
and never the worker, and a worker's threads share no state.

    client: dispatch.py <-- Dask queues --> worker: relay.py <-- pipes --> worker_process.py
"""

from stepsmith.cluster.archives import Archive
from stepsmith.cluster.dispatch import Cluster, connect
from stepsmith.cluster.site import Site, UnfitError

__all__ = ["Archive", "Cluster", "Site", "UnfitError", "connect"]
