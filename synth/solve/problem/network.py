"""The quotient of a fabric by its symmetry: what transfers compete for."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from synth.arrays import Bools, Floats, Ints
from synth.model.collective.collective import Collective
from synth.model.hardware.fabric import Fabric
from synth.model.routes import Routes
from synth.schedule.symmetry import Symmetry
from synth.schedule.timing import Connections
from synth.solve.problem.symmetry import link_images


@dataclass(frozen=True, eq=False)
class Network:
    fabric: Fabric
    routes: Routes
    symmetry: Symmetry
    connections: Connections
    connection_of: Ints  # by route
    connection_route: Ints  # by connection: the route that stands for it
    onto_connection: Ints  # by route: the group element that takes it to that route

    @classmethod
    def quotient(cls, fabric: Fabric, routes: Routes, symmetry: Symmetry) -> Network:
        elements = symmetry.elements
        images = link_images(fabric, elements)
        first_links, resource_of = np.unique(images.min(axis=0), return_inverse=True)
        onto_connection = images.argmin(axis=0)[routes.links[:, 0]]
        standing_for = routes.between[elements[onto_connection, routes.src], elements[onto_connection, routes.dst]]
        stands = standing_for == np.arange(len(routes))
        connection_route = np.flatnonzero(stands)
        links = routes.links[connection_route]
        connections = Connections(
            np.append(resource_of, -1)[links],
            np.append(fabric.latency, 0.0)[links].sum(axis=1),
            fabric.overhead[first_links],
            1.0 / fabric.bandwidth[first_links],
        )
        return cls(
            fabric,
            routes,
            symmetry,
            connections,
            (np.cumsum(stands) - 1)[standing_for],
            connection_route,
            onto_connection,
        )

    @property
    def resource_count(self) -> int:
        return len(self.connections.overhead)

    @cached_property
    def leaders(self) -> Ints:
        """One rank of each orbit."""
        count = self.fabric.rank_count
        return np.flatnonzero(self.symmetry.elements[:, :count].min(axis=0) == np.arange(count))

    @cached_property
    def rewards_merging(self) -> Bools:
        """By connection. With no overhead and one speed, separate messages bring every chunk at least as early."""
        resources = self.connections.resources
        byte_time = self.connections.byte_time[resources]
        uneven = (self.connections.overhead[resources] > 0) | (byte_time != byte_time[:, :1])
        rewards: Bools = (uneven & (resources >= 0)).any(axis=1)
        return rewards

    def chunk_step(self, collective: Collective) -> int:
        """What the chunk count must be a multiple of: under a symmetry, an allreduce gives each rank as many chunks."""
        return self.fabric.rank_count if self.symmetry.order > 1 and collective.shard_count == 1 else 1

    def occupation(self, connection: Ints, size: Floats | float) -> Floats:
        """Message by place on its connection: how long it holds that resource."""
        resources = self.connections.resources[connection]
        held = self.connections.overhead[resources] + np.reshape(size, (-1, 1)) * self.connections.byte_time[resources]
        return np.where(resources >= 0, held, 0.0)

    def duration(self, connection: Ints, size: Floats | float) -> Floats:
        """From each message's start to its arrival."""
        longest: Floats = self.occupation(connection, size).max(axis=1)
        return longest + self.connections.latency[connection]

    def loads(self, connection: Ints, size: Floats) -> Floats:
        """How long these messages keep each resource busy."""
        held = self.occupation(connection, size).ravel()
        return np.bincount(self.connections.resources[connection].ravel() + 1, held, self.resource_count + 1)[
            1:
        ].astype(float)
