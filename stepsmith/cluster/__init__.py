"""Runs work on the workers of a Dask cluster, which share no disk with the client.

A *shift* is one Dask task. It starts a process on its worker, which asks the client for files and
for one item after another, and sends each result back at once. So a crash or a cancellation ends
that process and never the worker, and a worker's threads share no state.

    client: dispatch.py  <-- Dask queues -->  worker's thread: relay.py  <-- pipes -->  shift.py
"""

from stepsmith.cluster.dispatch import Cluster, connect
from stepsmith.cluster.parcels import Parcel
from stepsmith.cluster.site import Site, UnfitError

__all__ = ["Cluster", "Parcel", "Site", "UnfitError", "connect"]
